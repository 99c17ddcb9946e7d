/* The graph of a process that runs CPython. Its objects become nodes with their classes, names and true references, and
 * all other blocks and the roots are scanned as in any process. docs/heap-graphs.md has the rules. */
#pragma once

#include "common/heap/python/interpreter.h"
#include "common/heap/python/pools.h"
#include "common/heap/scanner.h"

/* Empty when zeroed. */
struct python_heap {
	struct python python;
	struct python_pools pools;
	/* After the scan, for each object: the one in the graph as it was given whose allocation stands for it, or
	 * NO_NODE for a block of pymalloc's. */
	uint32_t *origins;
};

/* The graph has the allocator's blocks as its objects. Returns false if there is no CPython that can be read. */
bool python_heap_find(struct python_heap *heap, struct address_space *space, struct graph *graph);

/* In place of scan_graph(). Any edges and roots that the graph has are dropped. */
bool python_heap_scan(struct python_heap *heap, const struct scan_plan *plan, struct error *err);

void python_heap_deinit(struct python_heap *heap);
