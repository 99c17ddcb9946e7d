#pragma once

#include <stdbool.h>
#include <zstd.h>

#include "common/buffer.h"

/* Frames have checksums. Release it with ZSTD_freeCCtx(). */
ZSTD_CCtx *compressor_create(void);

/* Appends compressed bytes to `out`. With `ends_frame`, the next call starts a new frame. */
void compressor_feed(ZSTD_CCtx *compressor, const void *bytes, size_t length, bool ends_frame, struct buffer *out);
