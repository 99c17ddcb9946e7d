#include "common/format/lines.h"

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
	decompressor_deinit(&lines->frame);
	buffer_deinit(&lines->text);
	lines_deinit(&lines->splitter);
	*lines = (struct zstd_lines){ 0 };
}

void zstd_lines_start(struct zstd_lines *lines, const char *bytes, size_t length)
{
	decompressor_start(&lines->frame, cursor_over(bytes, length));
	lines->splitter = (struct lines){ .partial = lines->splitter.partial, .partial_given = true };
}

bool zstd_lines_next(struct zstd_lines *lines, struct cursor *run, struct error *err)
{
	for (;;) {
		if (!lines_next(&lines->splitter, run, err))
			return false;
		if (cursor_left(run))
			return true;
		if (!lines->frame.inside_frame)
			return !lines_has_partial(&lines->splitter) || fail(err, "damaged: a chunk ends inside a line");
		ZSTD_outBuffer out = { buffer_reserve(&lines->text, ZSTD_BLOCKSIZE_MAX), ZSTD_BLOCKSIZE_MAX, 0 };
		if (!decompressor_read(&lines->frame, &out, err))
			return false;
		lines_feed(&lines->splitter, out.dst, out.pos);
	}
}
