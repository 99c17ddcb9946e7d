#include "analyze/recording/lines.h"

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

void frame_lines_deinit(struct frame_lines *frame)
{
	ZSTD_freeDCtx(frame->zstd);
	buffer_deinit(&frame->text);
	lines_deinit(&frame->lines);
	*frame = (struct frame_lines){ 0 };
}

void frame_lines_start(struct frame_lines *frame, const char *bytes, size_t length)
{
	if (!frame->zstd && !(frame->zstd = ZSTD_createDCtx()))
		out_of_memory();
	ZSTD_DCtx_reset(frame->zstd, ZSTD_reset_session_only);
	frame->compressed = (ZSTD_inBuffer){ bytes, length, 0 };
	frame->finished = false;
	frame->lines = (struct lines){ .partial = frame->lines.partial, .partial_given = true };
}

static bool decompress_more(struct frame_lines *frame, struct error *err)
{
	ZSTD_outBuffer out = { buffer_reserve(&frame->text, ZSTD_BLOCKSIZE_MAX), ZSTD_BLOCKSIZE_MAX, 0 };
	size_t status = ZSTD_decompressStream(frame->zstd, &out, &frame->compressed);
	if (ZSTD_isError(status))
		return fail(err, "damaged zstd data (%s)", ZSTD_getErrorName(status));
	bool all_read = frame->compressed.pos == frame->compressed.size;
	frame->finished = status == 0;
	if (frame->finished ? !all_read : all_read && out.pos == 0)
		return fail(err, "damaged: a frame is not as long as its index says");
	lines_feed(&frame->lines, out.dst, out.pos);
	return true;
}

bool frame_lines_next(struct frame_lines *frame, struct cursor *run, struct error *err)
{
	for (;;) {
		if (!lines_next(&frame->lines, run, err))
			return false;
		if (cursor_left(run))
			return true;
		if (frame->finished)
			return !lines_has_partial(&frame->lines) || fail(err, "damaged: a chunk ends inside a line");
		if (!decompress_more(frame, err))
			return false;
	}
}
