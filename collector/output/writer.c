#include "collector/output/writer.h"

#include <endian.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/format/compressor.h"
#include "common/format/file_format.h"

enum { QUEUE_LIMIT_BYTES = 256 << 20 };

void writer_init(struct writer *writer, int fd, struct symbolizer *symbolizer)
{
	*writer = (struct writer){ .fd = fd,
				   .symbolizer = symbolizer,
				   .compressor = compressor_create(COMPRESSOR_TEXT_LEVEL),
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .changed = PTHREAD_COND_INITIALIZER };
}

static void append_index_frame(struct writer *writer, const struct chunk *chunk, struct buffer *out)
{
	uint32_t head[] = { htole32(FILE_INDEX_MAGIC), 0, htole32(chunk->events_frame.length) };
	size_t start = out->length;
	buffer_append(out, head, sizeof head);
	compressor_feed(writer->compressor, chunk->index_text.bytes, chunk->index_text.length, true, out);
	head[1] = htole32(out->length - start - 2 * sizeof *head);
	memcpy(out->bytes + start, head, sizeof head);
}

static void write_chunk(struct writer *writer, const struct chunk *chunk)
{
	if (writer->error)
		return;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(buffer_deinit) struct buffer out = { 0 };
	definitions_format(&chunk->definitions, writer->symbolizer, &writer->names, &text);
	if (text.length)
		compressor_feed(writer->compressor, text.bytes, text.length, true, &out);
	buffer_append(&out, chunk->side_frames.bytes, chunk->side_frames.length);
	append_index_frame(writer, chunk, &out);
	buffer_append(&out, chunk->events_frame.bytes, chunk->events_frame.length);
	if (write_all(writer->fd, out.bytes, out.length)) {
		writer->whole_bytes += (off_t)out.length;
		return;
	}
	writer->error = errno;
	/* Part of a chunk is of no use, and upsets other readers. A device or a pipe cannot be cut back. */
	UNUSED int ignored = ftruncate(writer->fd, writer->whole_bytes);
}

static size_t chunk_bytes(const struct chunk *chunk)
{
	return chunk->events_frame.capacity + chunk->index_text.capacity + chunk->side_frames.capacity;
}

static struct chunk *take_next(struct writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	while (!writer->first && !writer->closing)
		pthread_cond_wait(&writer->changed, &writer->lock);
	struct chunk *chunk = writer->first;
	if (chunk) {
		writer->first = chunk->next;
		writer->queued_bytes -= chunk_bytes(chunk);
		pthread_cond_broadcast(&writer->changed);
	}
	pthread_mutex_unlock(&writer->lock);
	return chunk;
}

static void *write_chunks(void *argument)
{
	for (struct chunk *chunk; (chunk = take_next(argument)); chunk_destroy(chunk))
		write_chunk(argument, chunk);
	return NULL;
}

void writer_submit(struct writer *writer, struct chunk *chunk)
{
	if (!writer->has_thread)
		writer->has_thread = pthread_create(&writer->thread, NULL, write_chunks, writer) == 0;
	if (!writer->has_thread) {
		write_chunk(writer, chunk);
		chunk_destroy(chunk);
		return;
	}
	pthread_mutex_lock(&writer->lock);
	while (writer->queued_bytes > QUEUE_LIMIT_BYTES)
		pthread_cond_wait(&writer->changed, &writer->lock);
	*(writer->first ? &writer->last->next : &writer->first) = chunk;
	writer->last = chunk;
	writer->queued_bytes += chunk_bytes(chunk);
	pthread_cond_broadcast(&writer->changed);
	pthread_mutex_unlock(&writer->lock);
}

void writer_finish(struct writer *writer, struct chunk *last)
{
	if (writer->has_thread) {
		pthread_mutex_lock(&writer->lock);
		writer->closing = true;
		pthread_cond_broadcast(&writer->changed);
		pthread_mutex_unlock(&writer->lock);
		pthread_join(writer->thread, NULL);
	}
	if (last) {
		write_chunk(writer, last);
		chunk_destroy(last);
	}
	if (close(writer->fd) != 0 && !writer->error)
		writer->error = errno;
	definition_names_deinit(&writer->names);
	ZSTD_freeCCtx(writer->compressor);
}
