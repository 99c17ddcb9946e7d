/* Compresses the text of events into zstd frames, several times faster than libzstd does. It knows that repeats start
 * where lines do, and so searches only there. The caller writes the text straight into its window, so nothing is
 * copied. Any text is compressed correctly; only text like that of events is compressed well. */
#pragma once

#include <stdbool.h>

#include "common/base/buffer.h"

/* A piece of text has at most this many bytes. The caller may scribble on EVENT_PIECE_SLACK_BYTES after them. */
enum { EVENT_PIECE_BYTES = 128 << 10, EVENT_PIECE_SLACK_BYTES = 64 };

/* Another thread may write pieces while this many wait to be taken. */
enum { EVENT_PIECES_AHEAD = 6 };

struct event_compressor;

struct event_compressor *event_compressor_create(void);
void event_compressor_destroy(struct event_compressor *compressor);

/* Where the first piece of each frame is to be written. */
char *event_compressor_first_piece(struct event_compressor *compressor);

/* Where the piece after this one is to be written. Any thread may ask, at any time. */
char *event_compressor_next_piece(struct event_compressor *compressor, char *piece, size_t length);

/* Appends the next piece to the frame in `out`. With `ends_frame`, the next piece starts a new frame. */
void event_compressor_take(struct event_compressor *compressor, size_t length, bool ends_frame, struct buffer *out);
