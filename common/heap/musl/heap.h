/* Tells musl's blocks from its free memory, and finds its threads' stacks, for a scan of a recorded process. The
 * results have the form that they have for glibc, but a block here is its whole slot, so they are no basis for a
 * snapshot. */
#pragma once

#include "common/heap/glibc/heap.h"

/* NULL if the process does not use musl, or has it linked in. */
const struct space_module *musl_find_module(struct address_space *space);

void musl_threads_find(struct thread_layouts *layouts, struct address_space *space);

/* The heap stays unrecognised before musl 1.2.1, which had another allocator. */
void musl_heap_walk(struct glibc_heap *heap, struct address_space *space);
