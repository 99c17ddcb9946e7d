/* Walks the heap of glibc's malloc, to tell the blocks in use from free memory.
 *
 * It needs no debug symbols: the structures are recognised by their contents. A caller must look at the heap's state
 * first, since only a sound heap has a complete list of blocks. */
#pragma once

#include "common/heap/glibc/arenas.h"
#include "common/heap/glibc/thread_layout.h"

void glibc_heap_walk(struct glibc_heap *heap, struct address_space *space, const struct thread_layouts *threads);

/* Adds a warning if the heap was walked with a layout that may be out of date. */
void glibc_heap_note_version(const struct glibc_heap *heap, struct graph *graph);

void glibc_heap_deinit(struct glibc_heap *heap);
