#include "collector/output/writer.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/uio.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/format/chunk_writer.h"

enum { QUEUE_LIMIT_BYTES = 256 << 20, LONGEST_NAP_MS = 50 };

static pthread_key_t compressor_key;

static void free_compressor(void *compressor)
{
	ZSTD_freeCCtx(compressor);
}

static void create_compressor_key(void)
{
	if (pthread_key_create(&compressor_key, free_compressor) != 0)
		out_of_memory();
}

/* A compressor takes half a megabyte or more, and a run may have hundreds of processes. So each thread has one. */
static ZSTD_CCtx *thread_compressor(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, create_compressor_key);
	ZSTD_CCtx *compressor = pthread_getspecific(compressor_key);
	if (!compressor &&
	    pthread_setspecific(compressor_key, compressor = compressor_create(COMPRESSOR_DEFINITIONS_LEVEL)) != 0)
		out_of_memory();
	return compressor;
}

static uint64_t unix_ms_of(const struct writer *writer, uint64_t ms)
{
	return writer->part.start_unix_ms + ms - writer->part_start_ms;
}

static void close_file(struct writer *writer)
{
	definition_names_deinit(&writer->names);
	if (writer->fd < 0)
		return;
	if (writer->folder)
		part_folder_finish(writer->folder, &writer->part, writer->fd,
				   unix_ms_of(writer, MAX(writer->written_ms, writer->part_start_ms)));
	/* A process that was forked from ours may not yet have closed its copy, which would keep the locks. */
	flock(writer->fd, LOCK_UN);
	fcntl(writer->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	if (close(take_fd(&writer->fd)) != 0 && !writer->error)
		writer->error = errno;
}

/* Appends the part's head to `text`. */
static void open_part(struct writer *writer, const struct chunk *chunk, struct buffer *text)
{
	const struct part_start *start = chunk->starts_part;
	close_file(writer);
	writer->part = start->name;
	writer->part.part = MAX(writer->written_part, chunk->is_carried) + 1;
	writer->part_start_ms = start->ms;
	writer->whole_bytes = 0;
	writer->fd = part_folder_create(writer->folder, &writer->part);
	writer->error = writer->fd < 0 ? errno : 0;
	buffer_append(text, start->head.bytes, start->head.length);
	record_write(text, TAG_PART, NUMBERS(writer->part.part));
	if (start->ms > writer->written_ms)
		record_write(text, TAG_GAP, NUMBERS(start->ms - writer->written_ms));
}

/* In one write, unless that is cut short. */
static bool write_both(int fd, const struct buffer *first, const struct buffer *second)
{
	struct iovec parts[] = { { first->bytes, first->length }, { second->bytes, second->length } };
	ssize_t written = TEMP_FAILURE_RETRY(writev(fd, parts, ARRAY_LENGTH(parts)));
	if (written < 0)
		return false;
	size_t of_first = MIN((size_t)written, first->length), of_second = written - of_first;
	return write_all(fd, first->bytes + of_first, first->length - of_first) &&
	       write_all(fd, second->bytes + of_second, second->length - of_second);
}

/* `start` is all that comes before the chunk's events. */
static void append(struct writer *writer, const struct chunk *chunk, const struct buffer *start)
{
	size_t length = start->length + chunk->events_frame.length;
	if (writer->folder)
		part_folder_make_room(writer->folder, length, chunk->is_carried, unix_ms_of(writer, chunk->end_ms));
	if (write_both(writer->fd, start, &chunk->events_frame)) {
		writer->whole_bytes += (off_t)length;
		writer->written_ms = chunk->end_ms;
		writer->written_part = writer->part.part;
		return;
	}
	writer->error = errno;
	/* Part of a chunk is of no use, and upsets other readers. A device or a pipe cannot be cut back. */
	UNUSED int ignored = ftruncate(writer->fd, writer->whole_bytes);
	if (writer->folder)
		close_file(writer);
}

static void write_chunk(struct writer *writer, struct chunk *chunk)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	AUTO(buffer_deinit) struct buffer out = { 0 };
	if (chunk->starts_part)
		open_part(writer, chunk, &text);
	if (writer->error)
		return;
	ZSTD_CCtx *compressor = thread_compressor();
	pending_definitions_write(&chunk->definitions, writer->symbolizer, &writer->names, compressor, &text, &out);
	if (chunk->is_carried)
		chunk_spell_out_carried(chunk, compressor);
	buffer_append(&out, chunk->side_frames.bytes, chunk->side_frames.length);
	chunk_write_index(&out, compressor, &chunk->index_text, chunk->events_frame.length);
	append(writer, chunk, &out);
}

static size_t chunk_bytes(const struct chunk *chunk)
{
	return chunk->events_frame.capacity + chunk->index_text.capacity + chunk->side_frames.capacity +
	       chunk->definitions.infos.capacity * sizeof(struct info_definition);
}

static bool ask_for_name(const struct writer *writer, const struct frame_definition *frame)
{
	return !frame->module || !frame->module->symbols ||
	       symbolizer_prefetch(writer->symbolizer, frame->module->symbols, frame->address - frame->module->bias);
}

static bool has_all_names(struct writer *writer, const struct chunk *chunk)
{
	const struct frame_definition *frames = chunk->definitions.frames.items;
	size_t count = chunk->definitions.frames.count;
	while (writer->named_frames < count && ask_for_name(writer, &frames[writer->named_frames]))
		writer->named_frames++;
	/* Workers that must start again then do so side by side. */
	for (size_t i = writer->named_frames; !writer->naps && i < count; i++)
		ask_for_name(writer, &frames[i]);
	return writer->named_frames == count;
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
	size_t queued_bytes = chunk_bytes(chunk);
	write_chunk(writer, chunk);
	writer->queued_bytes -= queued_bytes;
	pthread_mutex_lock(&writer->lock);
	writer->first = chunk->next;
	bool has_more = writer->first, was_last = !has_more && writer->on_closed;
	pthread_mutex_unlock(&writer->lock);
	chunk_destroy(chunk);
	if (was_last) {
		close_file(writer);
		writer->on_closed(writer);
	}
	return has_more ? JOB_AGAIN : JOB_DONE;
}

void writer_init(struct writer *writer, int fd, struct symbolizer *symbolizer, struct thread_pool *pool)
{
	*writer = (struct writer){ .job = { write_first_chunk, .asleep = &writer->asleep },
				   .pool = pool,
				   .fd = fd,
				   .symbolizer = symbolizer,
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	if (fd >= 0)
		mark_as_being_written(fd);
}

void writer_init_for_parts(struct writer *writer, struct part_folder *folder, struct symbolizer *symbolizer,
			   struct thread_pool *pool)
{
	writer_init(writer, -1, symbolizer, pool);
	writer->folder = folder;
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
	for (struct chunk *next; chunk; chunk = next) {
		next = TAKE(chunk->next);
		enqueue(writer, chunk, NULL);
	}
}

bool writer_is_full(const struct writer *writer)
{
	return writer->queued_bytes > QUEUE_LIMIT_BYTES;
}

void writer_finish(struct writer *writer, struct chunk *last, void (*on_closed)(struct writer *writer))
{
	enqueue(writer, last, on_closed);
}
