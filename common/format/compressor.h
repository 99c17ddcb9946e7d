/* Makes zstd frames, for recordings and heap graphs. */
#pragma once

#include <stdbool.h>
#include <zstd.h>

#include "common/base/buffer.h"

/* On events, lower levels miss the long repeats of a program's loops: they are larger, and no faster. */
enum { COMPRESSOR_TEXT_LEVEL = 3 };

/* Frames have checksums. Release it with ZSTD_freeCCtx(). */
ZSTD_CCtx *compressor_create(int level);

/* Appends compressed bytes to `out`. With `ends_frame`, the next call starts a new frame. */
void compressor_feed(ZSTD_CCtx *compressor, const void *bytes, size_t length, bool ends_frame, struct buffer *out);
