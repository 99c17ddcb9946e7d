/* Compresses the text of events into zstd frames, several times faster than libzstd does. It knows that repeats start
 * where lines do, and so searches only there. The caller writes the text straight into its window, so nothing is
 * copied. Any text is compressed correctly; only text like that of events is compressed well. Not thread-safe. */
#pragma once

#include <stdbool.h>

#include "common/base/buffer.h"

/* A piece of text has at most this many bytes. The caller may scribble on EVENT_PIECE_SLACK_BYTES after them. */
enum { EVENT_PIECE_BYTES = 128 << 10, EVENT_PIECE_SLACK_BYTES = 64 };

struct event_compressor;

struct event_compressor *event_compressor_create(void);
void event_compressor_destroy(struct event_compressor *compressor);

/* Where the next piece is to be written. */
char *event_compressor_piece(struct event_compressor *compressor);

/* Appends the piece to the frame in `out`. With `ends_frame`, the next piece starts a new frame. */
void event_compressor_take(struct event_compressor *compressor, size_t length, bool ends_frame, struct buffer *out);
