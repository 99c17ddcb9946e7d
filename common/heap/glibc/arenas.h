/* The first step in walking glibc's heap: finds its arenas, and the memory that they and the mmapped chunks take. */
#pragma once

#include "common/heap/glibc/layout.h"
#include "common/heap/graph.h"

/* What a walk has found. Empty when zeroed. */
struct glibc_heap {
	enum {
		HEAP_UNRECOGNISED, /* There is no glibc, or its layout is none that we know. */
		HEAP_UNUSED,       /* glibc's malloc has given out nothing. */
		HEAP_SOUND,
		HEAP_DAMAGED, /* It also looks so while a thread is in the middle of changing it. */
	} state;
	unsigned newer_minor_version; /* That of a glibc which is newer than all that we know, or else 0. */
	bool locked;                  /* A thread is at work in an arena. */
	struct error problem;

	ARRAY(struct range) blocks; /* Those in use, with their usable sizes, in rising order of address. */
	struct ranges memory;       /* All that is the allocator's, with the blocks and its variables. */
	uint64_t figures[HEAP_FIGURE_COUNT];
	int64_t unfound_mmapped_bytes; /* What glibc counts, less what was found. */
};

/* A run of chunks that ends with an arena's top chunk or with a fencepost; or one mmapped chunk. */
struct heap_span {
	struct range range;
	uint64_t first_chunk;
	uint64_t top; /* The arena's, wherever that is. 0 for an mmapped chunk. */
};

struct glibc_arenas {
	struct malloc_layout layout;
	ARRAY(uint64_t) addresses;     /* The main arena first. */
	ARRAY(struct heap_span) spans; /* In rising order of address. */
};

/* Sets the heap's state, and if the heap is there finds what it can. */
void glibc_arenas_find(struct glibc_arenas *arenas, struct address_space *space, struct glibc_heap *heap);
void glibc_arenas_deinit(struct glibc_arenas *arenas);

/* Records the first damage that is seen. */
void glibc_heap_damaged(struct glibc_heap *heap, const char *what, uint64_t address);
