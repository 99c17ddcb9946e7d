#include "collector/output/writer.h"

#include <sys/file.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/format/chunk_writer.h"

enum { QUEUE_LIMIT_BYTES = 256 << 20, LONGEST_NAP_MS = 50 };

static void write_chunk(struct writer *writer, const struct chunk *chunk)
{
	if (writer->error)
		return;
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(buffer_deinit) struct buffer out = { 0 };
	pending_definitions_format(&chunk->definitions, writer->symbolizer, &writer->names, &text);
	if (text.length)
		compressor_feed(writer->compressor, text.bytes, text.length, true, &out);
	buffer_append(&out, chunk->side_frames.bytes, chunk->side_frames.length);
	chunk_write_events(&out, writer->compressor, &chunk->index_text, &chunk->events_frame);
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

static bool has_all_names(struct writer *writer, const struct chunk *chunk)
{
	for (; writer->named_frames < chunk->definitions.frames.count; writer->named_frames++) {
		const struct frame_definition *frame = &chunk->definitions.frames.items[writer->named_frames];
		if (frame->module && frame->module->symbols &&
		    !symbolizer_prefetch(writer->symbolizer, frame->module->symbols,
					 frame->address - frame->module->bias))
			return false;
	}
	return true;
}

static void close_file(struct writer *writer)
{
	/* A process that was forked from ours may not yet have closed its copy, which would keep the lock. */
	flock(writer->fd, LOCK_UN);
	if (close(writer->fd) != 0 && !writer->error)
		writer->error = errno;
	definition_names_deinit(&writer->names);
	ZSTD_freeCCtx(writer->compressor);
	writer->on_closed(writer);
}

static enum job_result write_first_chunk(struct job *job)
{
	struct writer *writer = CONTAINER_OF(job, struct writer, job);
	struct chunk *chunk = writer->first;
	if (writer->pool && !has_all_names(writer, chunk)) {
		/* The naps grow slowly, so that they add only a small share to the wait. */
		writer->naps++;
		job->due_ms = monotonic_ms() + MIN(1 + writer->naps / 32, LONGEST_NAP_MS);
		writer->asleep = 1;
		return JOB_SLEEP;
	}
	writer->named_frames = writer->naps = 0;
	write_chunk(writer, chunk);
	writer->queued_bytes -= chunk_bytes(chunk);
	pthread_mutex_lock(&writer->lock);
	writer->first = chunk->next;
	bool has_more = writer->first, was_last = !has_more && writer->on_closed;
	pthread_mutex_unlock(&writer->lock);
	chunk_destroy(chunk);
	if (was_last)
		close_file(writer);
	return has_more ? JOB_AGAIN : JOB_DONE;
}

void writer_init(struct writer *writer, int fd, struct symbolizer *symbolizer, struct thread_pool *pool)
{
	*writer = (struct writer){ .job = { write_first_chunk, .asleep = &writer->asleep },
				   .pool = pool,
				   .fd = fd,
				   .symbolizer = symbolizer,
				   .compressor = compressor_create(COMPRESSOR_TEXT_LEVEL),
				   .lock = PTHREAD_MUTEX_INITIALIZER };
}

static void enqueue(struct writer *writer, struct chunk *chunk, void (*on_closed)(struct writer *writer))
{
	writer->queued_bytes += chunk_bytes(chunk);
	pthread_mutex_lock(&writer->lock);
	bool was_empty = !writer->first;
	*(was_empty ? &writer->first : &writer->last->next) = chunk;
	writer->last = chunk;
	writer->on_closed = on_closed;
	pthread_mutex_unlock(&writer->lock);
	if (was_empty && writer->pool)
		thread_pool_add(writer->pool, &writer->job);
	else if (was_empty)
		write_first_chunk(&writer->job);
}

void writer_submit(struct writer *writer, struct chunk *chunk)
{
	enqueue(writer, chunk, NULL);
}

bool writer_is_full(const struct writer *writer)
{
	return writer->queued_bytes > QUEUE_LIMIT_BYTES;
}

void writer_finish(struct writer *writer, struct chunk *last, void (*on_closed)(struct writer *writer))
{
	enqueue(writer, last, on_closed);
}
