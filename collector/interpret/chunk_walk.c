#include "collector/interpret/chunk_walk.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/buffer.h"
#include "common/base/cleanup.h"
#include "common/base/memory.h"
#include "common/format/file_format.h"

enum { LINE_LIMIT_BYTES = 16 << 20, TEXT_STEP_BYTES = 128 << 10, HEAD_LINES = 2 };

struct walk {
	const struct chunk_visitor *visitor;
	ZSTD_DStream *zstd;
	struct buffer text; /* Short of a whole line. */
	uint64_t lines;
};

static void walk_deinit(struct walk *walk)
{
	ZSTD_freeDStream(walk->zstd);
	buffer_deinit(&walk->text);
}

static bool fail_as_foreign(struct error *err)
{
	return fail(err, "it is not a recording made by this heaptrack; those of KDE heaptrack lack what is needed");
}

static bool check_head(uint64_t number, struct cursor line, struct error *err)
{
	uint64_t version = 0;
	if (number == 0 ? !cursor_skip(&line, "v ") : !cursor_skip(&line, "#format") || !cursor_field(&line, &version))
		return fail_as_foreign(err);
	return version <= FILE_FORMAT_VERSION || fail(err, "it has a newer format: use a newer heaptrack");
}

static bool visit_lines(struct walk *walk, struct error *err)
{
	struct cursor rest = cursor_over(walk->text.bytes, walk->text.length);
	for (const uint8_t *end; (end = memchr(rest.pos, '\n', cursor_left(&rest)));
	     rest.pos = end + 1, walk->lines++) {
		struct cursor line = { rest.pos, end };
		if ((walk->lines < HEAD_LINES && !check_head(walk->lines, line, err)) ||
		    !walk->visitor->line(walk->visitor->context, line, err))
			return false;
	}
	walk->text.length = cursor_left(&rest);
	memmove(walk->text.bytes, rest.pos, walk->text.length);
	return walk->text.length <= LINE_LIMIT_BYTES || fail(err, "a line is longer than 16 MiB");
}

static bool visit_text(struct walk *walk, struct cursor frame, struct error *err)
{
	ZSTD_inBuffer in = { frame.pos, cursor_left(&frame), 0 };
	for (size_t more = 1; more;) {
		ZSTD_outBuffer out = { buffer_reserve(&walk->text, TEXT_STEP_BYTES), TEXT_STEP_BYTES, 0 };
		more = ZSTD_decompressStream(walk->zstd, &out, &in);
		if (ZSTD_isError(more))
			return fail(err, "it is damaged: %s", ZSTD_getErrorName(more));
		walk->text.length += out.pos;
		if (!visit_lines(walk, err))
			return false;
	}
	return true;
}

static uint32_t magic_of(struct cursor frame)
{
	uint32_t magic = ZSTD_MAGICNUMBER;
	cursor_copy(&frame, sizeof magic, &magic);
	return magic;
}

bool chunk_walk(struct cursor recording, const struct chunk_visitor *visitor, struct error *err)
{
	AUTO(walk_deinit) struct walk walk = { .visitor = visitor, .zstd = ZSTD_createDStream() };
	if (!walk.zstd)
		out_of_memory();
	if (magic_of(recording) != ZSTD_MAGICNUMBER)
		return fail_as_foreign(err);
	for (bool after_index = false; cursor_left(&recording);) {
		size_t length = ZSTD_findFrameCompressedSize(recording.pos, cursor_left(&recording));
		bool cut = ZSTD_getErrorCode(length) == ZSTD_error_srcSize_wrong;
		if (ZSTD_isError(length) && !cut)
			return fail(err, "it is damaged: %s", ZSTD_getErrorName(length));
		struct cursor frame = cut ? recording : cursor_over(recording.pos, length);
		if (after_index || magic_of(frame) != ZSTD_MAGICNUMBER) {
			if (visitor->stored && !visitor->stored(visitor->context, frame, err))
				return false;
		} else if (!cut && !visit_text(&walk, frame, err)) {
			return false;
		}
		after_index = magic_of(frame) == FILE_INDEX_MAGIC;
		recording.pos = frame.end;
	}
	return walk.lines >= HEAD_LINES || fail(err, "it is empty, or cut before its first chunk");
}
