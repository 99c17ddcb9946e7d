/* The structures of glibc's malloc on 64-bit systems, as they have been since version 2.27. */
#pragma once

#include "common/heap/glibc_heap.h"

enum {
	/* A chunk: the size of a free chunk before it, its own size with flags, then the block. */
	CHUNK_SIZE_FIELD = 8,
	CHUNK_HEADER_BYTES = 16,
	CHUNK_ALIGNMENT = 16,
	CHUNK_SMALLEST_BYTES = 32,
	CHUNK_PREVIOUS_IN_USE = 1,
	CHUNK_MMAPPED = 2,
	CHUNK_FLAGS = 7,

	/* struct malloc_state */
	ARENA_FASTBINS = 16,
	ARENA_FASTBIN_COUNT = 10,
	ARENA_TOP = 96,
	ARENA_BINS = 112,
	ARENA_BIN_COUNT = 127,
	ARENA_NEXT = 2160,
	ARENA_SYSTEM_BYTES = 2184,
	ARENA_MOST_SYSTEM_BYTES = 2192,
	ARENA_BYTES = 2200,
};

/* A run of chunks that ends with an arena's top chunk or with a fencepost; or one mmapped chunk. */
struct heap_span {
	struct range range;
	uint64_t first_chunk;
	uint64_t top; /* The arena's, wherever that is. 0 for an mmapped chunk. */
};

struct glibc_arenas {
	ARRAY(uint64_t) addresses;     /* The main arena first. */
	ARRAY(struct heap_span) spans; /* In rising order of address. */
};

/* Sets the heap's state, and unless that is HEAP_ABSENT finds what it can. */
void glibc_arenas_find(struct glibc_arenas *arenas, struct image *image, struct glibc_heap *heap);
void glibc_arenas_deinit(struct glibc_arenas *arenas);

/* Records the first damage that is seen. */
void glibc_heap_damaged(struct glibc_heap *heap, const char *what, uint64_t address);

static inline uint64_t chunk_bytes(struct image *image, uint64_t chunk)
{
	return image_word(image, chunk + CHUNK_SIZE_FIELD) & ~(uint64_t)CHUNK_FLAGS;
}
