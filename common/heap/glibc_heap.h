/* Walks the heap of glibc's malloc, without debug symbols. */
#pragma once

#include "common/heap/graph.h"
#include "common/heap/thread_layout.h"

/* Empty when zeroed. */
struct glibc_heap {
	/* A heap also looks damaged while a thread is in the middle of changing it. */
	enum { HEAP_ABSENT, HEAP_SOUND, HEAP_DAMAGED } state;
	bool locked; /* A thread is at work in an arena. */
	struct error problem;

	ARRAY(struct range) blocks; /* Those in use, with their usable sizes, in rising order of address. */
	struct ranges memory;       /* All that is the allocator's, with the blocks and its variables. */
	uint64_t figures[HEAP_FIGURE_COUNT];
	int64_t unfound_mmapped_bytes; /* What glibc counts, less what was found. */
};

void glibc_heap_walk(struct glibc_heap *heap, struct image *image, const struct thread_layouts *threads);
void glibc_heap_deinit(struct glibc_heap *heap);
