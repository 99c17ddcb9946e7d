#include "common/format/lines.h"

#include "common/base/memory.h"

void lines_deinit(struct lines *lines)
{
	buffer_deinit(&lines->partial);
	*lines = (struct lines){ 0 };
}

void lines_feed(struct lines *lines, const char *text, size_t length)
{
	lines->input = cursor_over(text, length);
}

bool lines_next(struct lines *lines, struct cursor *run, struct error *err)
{
	struct cursor *input = &lines->input;
	struct buffer *partial = &lines->partial;
	if (lines->partial_given)
		partial->length = 0;
	lines->partial_given = false;
	*run = (struct cursor){ 0 };
	if (!cursor_left(input))
		return true;

	const uint8_t *newline = partial->length ? memchr(input->pos, '\n', cursor_left(input))
						 : memrchr(input->pos, '\n', cursor_left(input));
	struct cursor taken = { input->pos, newline ? newline + 1 : input->end };
	input->pos = taken.end;
	if (newline && !partial->length) {
		*run = taken;
		return true;
	}
	buffer_append(partial, taken.pos, cursor_left(&taken));
	if (partial->length > LINE_LIMIT_BYTES)
		return fail(err, "not a recording, or damaged: a line is longer than the limit of 16 MiB");
	if (newline) {
		*run = cursor_over(partial->bytes, partial->length);
		lines->partial_given = true;
	}
	return true;
}

bool lines_has_partial(const struct lines *lines)
{
	return lines->partial.length && !lines->partial_given;
}

void zstd_lines_deinit(struct zstd_lines *lines)
{
	ZSTD_freeDCtx(lines->zstd);
	buffer_deinit(&lines->text);
	lines_deinit(&lines->splitter);
	*lines = (struct zstd_lines){ 0 };
}

void zstd_lines_start(struct zstd_lines *lines, const char *bytes, size_t length)
{
	if (!lines->zstd && !(lines->zstd = ZSTD_createDCtx()))
		out_of_memory();
	ZSTD_DCtx_reset(lines->zstd, ZSTD_reset_session_only);
	lines->compressed = (ZSTD_inBuffer){ bytes, length, 0 };
	lines->finished = false;
	lines->splitter = (struct lines){ .partial = lines->splitter.partial, .partial_given = true };
}

static bool decompress_more(struct zstd_lines *lines, struct error *err)
{
	ZSTD_outBuffer out = { buffer_reserve(&lines->text, ZSTD_BLOCKSIZE_MAX), ZSTD_BLOCKSIZE_MAX, 0 };
	size_t status = ZSTD_decompressStream(lines->zstd, &out, &lines->compressed);
	if (ZSTD_isError(status))
		return fail(err, "damaged zstd data (%s)", ZSTD_getErrorName(status));
	bool all_read = lines->compressed.pos == lines->compressed.size;
	lines->finished = status == 0;
	if (lines->finished ? !all_read : all_read && out.pos == 0)
		return fail(err, "damaged: a frame is not as long as its index says");
	lines_feed(&lines->splitter, out.dst, out.pos);
	return true;
}

bool zstd_lines_next(struct zstd_lines *lines, struct cursor *run, struct error *err)
{
	for (;;) {
		if (!lines_next(&lines->splitter, run, err))
			return false;
		if (cursor_left(run))
			return true;
		if (lines->finished)
			return !lines_has_partial(&lines->splitter) || fail(err, "damaged: a chunk ends inside a line");
		if (!decompress_more(lines, err))
			return false;
	}
}
