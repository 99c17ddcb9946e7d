/* Wraps the compressed parts of a chunk in the zstd skippable frames that chunk_reader.h finds them by.
 * A chunk is: its definitions if any, its replay frame if any, its index, and its events. */
#pragma once

#include "common/format/compressor.h"

/* Appends a chunk's replay frame, given its calls as one zstd frame. */
void chunk_write_replay(struct buffer *out, const struct buffer *calls);

/* Appends the index, which it compresses. The events must follow, as one zstd frame of that length. */
void chunk_write_index(struct buffer *out, ZSTD_CCtx *compressor, const struct buffer *index_text,
		       size_t events_length);
