/* Makes zstd frames, for recordings and heap graphs, and reads one back that is whole in memory. */
#pragma once

#include <stdbool.h>
#include <zstd.h>

#include "common/base/buffer.h"
#include "common/base/cursor.h"

/* On events, lower levels miss the long repeats of a program's loops: they are larger, and no faster. */
enum { COMPRESSOR_TEXT_LEVEL = 3 };

/* On definitions and indices this level is a third faster, and about as small. */
enum { COMPRESSOR_DEFINITIONS_LEVEL = 2 };

/* Frames have checksums. Release it with ZSTD_freeCCtx(). */
ZSTD_CCtx *compressor_create(int level);

/* Appends compressed bytes to `out`. With `ends_frame`, the next call starts a new frame. */
void compressor_feed(ZSTD_CCtx *compressor, const void *bytes, size_t length, bool ends_frame, struct buffer *out);

/* Empty when zeroed, and may be started again and again. */
struct decompressor {
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer input;
	bool inside_frame;
};

void decompressor_deinit(struct decompressor *decompressor);

/* Borrows the frame. */
void decompressor_start(struct decompressor *decompressor, struct cursor frame);

/* Replaces what is in `out` with the whole frame, in one step. Returns false if the frame is damaged, or does not say
 * that it holds less than the limit. */
bool decompressor_read_whole(struct decompressor *decompressor, struct cursor frame, size_t limit_bytes,
			     struct buffer *out);

struct error;

/* Adds to `out`, which must have room, and clears `inside_frame` at the frame's end. */
bool decompressor_read(struct decompressor *decompressor, ZSTD_outBuffer *out, struct error *err);
