/* Writes one block of a zstd frame (RFC 8878) from matches that the caller has found. libzstd has no stable interface
 * for that. Blocks share nothing but the latest offsets, and any zstd reader can read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"

enum { BLOCK_MOST_BYTES = 128 << 10, MATCH_LEAST_BYTES = 3, RECENT_OFFSETS = 3 };

/* Some literals, and then a copy of earlier text. */
struct sequence {
	uint32_t literal_bytes, match_bytes;
	uint32_t offset_value; /* The distance back plus RECENT_OFFSETS, or a rank among the recent offsets. */
	uint8_t codes[3];      /* Working space. */
};

struct block_parts {
	const uint8_t *text, *literals;
	struct sequence *sequences;
	size_t text_bytes, literal_bytes, sequence_count;
	bool is_last;
};

/* Returns false if it stored the text as it is, which leaves the reader's recent offsets as they were. */
bool zstd_block_write(struct buffer *out, const struct block_parts *parts);
