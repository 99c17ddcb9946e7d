/* Turns text that arrives in arbitrary runs, or as a zstd frame in memory, into runs of whole lines. */
#pragma once

#include "common/base/error.h"
#include "common/format/compressor.h"

enum { LINE_LIMIT_BYTES = 16 << 20 };

/* Empty when zeroed. */
struct lines {
	struct cursor input;
	struct buffer partial;
	bool partial_given;
};

void lines_deinit(struct lines *lines);

/* Borrows the text until lines_next() has given an empty run. */
void lines_feed(struct lines *lines, const char *text, size_t length);

/* The next run, which ends in a newline. It is empty when more text is needed. */
bool lines_next(struct lines *lines, struct cursor *run, struct error *err);

bool lines_has_partial(const struct lines *lines);

/* Takes the first line, without its newline, from a run that is not empty. */
static inline struct cursor take_line(struct cursor *run)
{
	struct cursor line = { run->pos, memchr(run->pos, '\n', cursor_left(run)) };
	run->pos = line.end + 1;
	return line;
}

/* The lines of one whole zstd frame. Empty when zeroed, and may be started again and again. */
struct zstd_lines {
	struct decompressor frame;
	struct buffer text;
	struct lines splitter;
};

void zstd_lines_deinit(struct zstd_lines *lines);

/* Borrows the bytes. */
void zstd_lines_start(struct zstd_lines *lines, const char *bytes, size_t length);

/* As lines_next(); an empty run is the end of the frame. */
bool zstd_lines_next(struct zstd_lines *lines, struct cursor *run, struct error *err);
