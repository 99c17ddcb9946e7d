/* The structures of glibc's malloc on 64-bit systems, in versions 2.27 to 2.43. */
#pragma once

#include "common/heap/address_space.h"

enum {
	/* A chunk: the size of a free chunk before it, its own size with flags, then the block. */
	CHUNK_SIZE_FIELD = 8,
	CHUNK_HEADER_BYTES = 16,
	CHUNK_ALIGNMENT = 16,
	CHUNK_SMALLEST_BYTES = 32,
	CHUNK_PREVIOUS_IN_USE = 1,
	CHUNK_MMAPPED = 2,
	CHUNK_FLAGS = 7,

	/* struct malloc_state. The fields from `top` on are counted from there, as the fastbins before it are optional.
	 */
	ARENA_FASTBINS = 16,
	ARENA_FASTBIN_COUNT = 10,
	ARENA_BINS = 16,
	ARENA_BIN_COUNT = 127,
	ARENA_NEXT = 2064,
	ARENA_ATTACHED_THREADS = 2080,
	ARENA_SYSTEM_BYTES = 2088,
	ARENA_MOST_SYSTEM_BYTES = 2096,
	ARENA_END = 2104,

	NEWEST_KNOWN_MINOR_VERSION = 43,
};

/* What differs between the versions. */
struct malloc_layout {
	uint64_t top_offset; /* In struct malloc_state. */
	bool has_fastbins;
	/* An mmapped chunk's size leaves out this much at its end, and the field before its size has these flags. */
	uint64_t mmapped_trailer_bytes, mmapped_offset_flags;
};

static inline uint64_t chunk_bytes(struct address_space *space, uint64_t chunk)
{
	return space_word(space, chunk + CHUNK_SIZE_FIELD) & ~(uint64_t)CHUNK_FLAGS;
}
