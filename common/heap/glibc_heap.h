/* Walks the heap of glibc's malloc, without debug symbols. */
#pragma once

#include "common/heap/graph.h"
#include "common/heap/thread_layout.h"

/* Empty when zeroed. */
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

void glibc_heap_walk(struct glibc_heap *heap, struct address_space *space, const struct thread_layouts *threads);

/* Adds a warning if the heap was walked with a layout that may be out of date. */
void glibc_heap_note_version(const struct glibc_heap *heap, struct graph *graph);

void glibc_heap_deinit(struct glibc_heap *heap);
