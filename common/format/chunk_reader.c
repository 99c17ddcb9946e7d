#include "common/format/chunk_reader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/format/file_format.h"

enum { READ_BYTES = 1 << 16, TEXT_BYTES = 1 << 17, FRAME_LIMIT_BYTES = 1 << 30 };

enum container { CONTAINER_UNKNOWN, CONTAINER_PLAIN, CONTAINER_GZIP, CONTAINER_ZSTD };

struct chunk_reader {
	int fd;
	bool seekable;
	enum container container;
	bool inside_frame;
	bool output_pending; /* The decompressor filled `text` and may hold more. */
	struct buffer input, fetched;
	uint64_t input_offset; /* Of input.bytes[0]. */
	size_t used;
	ZSTD_DCtx *zstd;
	z_stream gzip;
	char text[TEXT_BYTES];
};

struct chunk_reader *chunk_reader_create(int fd)
{
	struct chunk_reader *reader = must_calloc(1, sizeof *reader);
	struct stat status;
	reader->fd = fd;
	reader->seekable = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
	if (reader->seekable)
		reader->input_offset = lseek(fd, 0, SEEK_CUR);
	buffer_reserve(&reader->input, READ_BYTES);
	return reader;
}

struct chunk_reader *chunk_reader_reopen(const struct chunk_reader *reader)
{
	int fd = reader->seekable ? fcntl(reader->fd, F_DUPFD_CLOEXEC, 0) : -1;
	return fd < 0 ? NULL : chunk_reader_create(fd);
}

void chunk_reader_destroy(struct chunk_reader *reader)
{
	if (!reader)
		return;
	if (reader->container == CONTAINER_GZIP)
		inflateEnd(&reader->gzip);
	ZSTD_freeDCtx(reader->zstd);
	buffer_deinit(&reader->input);
	buffer_deinit(&reader->fetched);
	close(reader->fd);
	free(reader);
}

static size_t available(const struct chunk_reader *reader)
{
	return reader->input.length - reader->used;
}

static char *unread(const struct chunk_reader *reader)
{
	return reader->input.bytes + reader->used;
}

static uint32_t word_at(const struct chunk_reader *reader, size_t offset)
{
	uint32_t word;
	memcpy(&word, unread(reader) + offset, sizeof word);
	return le32toh(word);
}

/* Reads until `wanted` bytes are available or the input ends. */
static bool fill(struct chunk_reader *reader, size_t wanted, struct error *err)
{
	if (available(reader) >= wanted)
		return true;
	struct buffer *input = &reader->input;
	memmove(input->bytes, unread(reader), available(reader));
	input->length -= reader->used;
	reader->input_offset += reader->used;
	reader->used = 0;
	while (input->length < wanted) {
		char *end = buffer_reserve(input, READ_BYTES);
		off_t offset = reader->input_offset + input->length;
		ssize_t got = TEMP_FAILURE_RETRY(reader->seekable ? pread(reader->fd, end, READ_BYTES, offset)
								  : read(reader->fd, end, READ_BYTES));
		if (got < 0)
			return fail_errno(err, "cannot read");
		if (got == 0)
			break;
		input->length += got;
	}
	return true;
}

/* Finds out whether `total` bytes follow, and makes the first `needed` available. From a file, the rest is not read. */
static bool look_ahead(struct chunk_reader *reader, size_t needed, size_t total, bool *present, struct error *err)
{
	*present = false;
	if (total > FRAME_LIMIT_BYTES)
		return fail(err, "damaged: a frame is longer than the limit of 1 GiB");
	if (!reader->seekable)
		needed = total;
	else if (total > available(reader) && chunk_reader_offset(reader) + total > chunk_reader_size(reader))
		return true;
	if (!fill(reader, needed, err))
		return false;
	*present = available(reader) >= needed;
	return true;
}

static void pass_over(struct chunk_reader *reader, size_t length)
{
	if (length <= available(reader)) {
		reader->used += length;
		return;
	}
	reader->input_offset += reader->used + length;
	reader->used = reader->input.length = 0;
}

static bool is_skippable(uint32_t magic)
{
	return (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static bool detect_container(struct chunk_reader *reader, struct error *err)
{
	if (!fill(reader, sizeof(uint32_t), err))
		return false;
	if (available(reader) < sizeof(uint32_t))
		return true;
	uint32_t magic = word_at(reader, 0);
	if (magic == ZSTD_MAGICNUMBER || is_skippable(magic)) {
		reader->container = CONTAINER_ZSTD;
		if (!(reader->zstd = ZSTD_createDCtx()))
			out_of_memory();
	} else if ((magic & 0xffff) == 0x8b1f) {
		reader->container = CONTAINER_GZIP;
		if (inflateInit2(&reader->gzip, MAX_WBITS + 16) != Z_OK)
			out_of_memory();
	} else {
		reader->container = CONTAINER_PLAIN;
	}
	return true;
}

static bool inflate_some(struct chunk_reader *reader, size_t *length, struct error *err)
{
	z_stream *gzip = &reader->gzip;
	gzip->next_in = (Bytef *)unread(reader);
	gzip->avail_in = available(reader);
	gzip->next_out = (Bytef *)reader->text;
	gzip->avail_out = TEXT_BYTES;
	int status = inflate(gzip, Z_NO_FLUSH);
	if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
		return fail(err, "damaged gzip data (%s)", gzip->msg ? gzip->msg : "unknown cause");
	reader->used = reader->input.length - gzip->avail_in;
	*length = TEXT_BYTES - gzip->avail_out;
	reader->inside_frame = status != Z_STREAM_END;
	if (status == Z_STREAM_END)
		inflateReset(gzip);
	return true;
}

static bool unzstd_some(struct chunk_reader *reader, size_t *length, struct error *err)
{
	ZSTD_inBuffer in = { unread(reader), available(reader), 0 };
	ZSTD_outBuffer out = { reader->text, TEXT_BYTES, 0 };
	size_t status = ZSTD_decompressStream(reader->zstd, &out, &in);
	if (ZSTD_isError(status))
		return fail(err, "damaged zstd data (%s)", ZSTD_getErrorName(status));
	reader->used += in.pos;
	reader->inside_frame = status != 0;
	*length = out.pos;
	return true;
}

/* Each step sets `stalled` if the input ends before it can do anything. */
static bool step_text(struct chunk_reader *reader, struct piece *piece, bool *stalled, struct error *err)
{
	if (!reader->output_pending && !fill(reader, 1, err))
		return false;
	if ((*stalled = !reader->output_pending && !available(reader)))
		return true;
	if (reader->container == CONTAINER_PLAIN) {
		*piece = (struct piece){ .type = PIECE_TEXT, .bytes = unread(reader), .length = available(reader) };
		reader->used = reader->input.length;
		return true;
	}
	size_t length;
	if (!(reader->container == CONTAINER_GZIP ? inflate_some : unzstd_some)(reader, &length, err))
		return false;
	reader->output_pending = reader->inside_frame && length == TEXT_BYTES;
	if (length)
		*piece = (struct piece){ .type = PIECE_TEXT, .bytes = reader->text, .length = length };
	return true;
}

static bool step_chunk(struct chunk_reader *reader, struct piece *piece, bool *present, struct error *err)
{
	size_t index_end = SKIPPABLE_HEADER_BYTES + (size_t)word_at(reader, 4);
	size_t index_start = SKIPPABLE_HEADER_BYTES + sizeof(uint32_t);
	if (index_end < index_start)
		return fail(err, "damaged: an index frame is too short");
	if (!look_ahead(reader, index_end, index_end, present, err))
		return false;
	if (!*present)
		return true;
	size_t events_length = word_at(reader, SKIPPABLE_HEADER_BYTES);
	if (!look_ahead(reader, index_end, index_end + events_length, present, err))
		return false;
	if (!*present)
		return true;
	uint64_t offset = chunk_reader_offset(reader);
	*piece = (struct piece){ PIECE_CHUNK,
				 unread(reader) + index_start,
				 index_end - index_start,
				 offset + index_end,
				 offset,
				 events_length,
				 FILE_INDEX_MAGIC };
	pass_over(reader, index_end + events_length);
	return true;
}

static bool step_skippable(struct chunk_reader *reader, struct piece *piece, bool *present, struct error *err)
{
	uint64_t offset = chunk_reader_offset(reader);
	size_t length = word_at(reader, 4), total = SKIPPABLE_HEADER_BYTES + length;
	if (!look_ahead(reader, 0, total, present, err))
		return false;
	if (!*present)
		return true;
	*piece = (struct piece){ PIECE_SKIPPABLE,   NULL, 0, offset + SKIPPABLE_HEADER_BYTES, offset, length,
				 word_at(reader, 0) };
	pass_over(reader, total);
	return true;
}

static bool step(struct chunk_reader *reader, struct piece *piece, bool *stalled, struct error *err)
{
	if (reader->container != CONTAINER_ZSTD || reader->inside_frame)
		return step_text(reader, piece, stalled, err);
	if (!fill(reader, SKIPPABLE_HEADER_BYTES, err))
		return false;
	if ((*stalled = available(reader) < SKIPPABLE_HEADER_BYTES))
		return true;
	uint32_t magic = word_at(reader, 0);
	if (!is_skippable(magic))
		return step_text(reader, piece, stalled, err);
	bool present;
	if (!(magic == FILE_INDEX_MAGIC ? step_chunk : step_skippable)(reader, piece, &present, err))
		return false;
	*stalled = !present;
	return true;
}

bool chunk_reader_next(struct chunk_reader *reader, struct piece *piece, struct error *err)
{
	*piece = (struct piece){ .type = PIECE_NONE };
	if (reader->container == CONTAINER_UNKNOWN && !detect_container(reader, err))
		return false;
	for (bool stalled = reader->container == CONTAINER_UNKNOWN; !stalled && piece->type == PIECE_NONE;)
		if (!step(reader, piece, &stalled, err))
			return false;
	return true;
}

bool chunk_reader_fetch(struct chunk_reader *reader, uint64_t offset, size_t length, const char **bytes,
			struct error *err)
{
	if (offset >= reader->input_offset && offset + length <= reader->input_offset + reader->input.length) {
		*bytes = reader->input.bytes + (offset - reader->input_offset);
		return true;
	}
	char *room = buffer_reserve(&reader->fetched, length);
	for (size_t done = 0; done < length;) {
		ssize_t got = TEMP_FAILURE_RETRY(pread(reader->fd, room + done, length - done, offset + done));
		if (got <= 0)
			return got ? fail_errno(err, "cannot read") : fail(err, "it shrank while it was being read");
		done += got;
	}
	*bytes = room;
	return true;
}

const char *chunk_reader_peek(struct chunk_reader *reader, size_t length)
{
	bool present;
	struct error ignored;
	return look_ahead(reader, length, length, &present, &ignored) && present ? unread(reader) : NULL;
}

void chunk_reader_skip(struct chunk_reader *reader, size_t length)
{
	pass_over(reader, length);
}

bool chunk_reader_is_cut(const struct chunk_reader *reader)
{
	return reader->inside_frame || available(reader) > 0;
}

bool chunk_reader_is_seekable(const struct chunk_reader *reader)
{
	return reader->seekable;
}

uint64_t chunk_reader_offset(const struct chunk_reader *reader)
{
	return reader->input_offset + reader->used;
}

uint64_t chunk_reader_size(const struct chunk_reader *reader)
{
	struct stat status;
	return reader->seekable && fstat(reader->fd, &status) == 0 ? status.st_size : 0;
}

double chunk_reader_share_read(const struct chunk_reader *reader)
{
	uint64_t size = chunk_reader_size(reader);
	return size ? (double)MIN(chunk_reader_offset(reader), size) / (double)size : -1;
}
