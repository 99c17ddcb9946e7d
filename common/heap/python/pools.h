/* Finds the blocks of pymalloc, the allocator of Python's small objects. It needs no symbols: pools are recognised by
 * their headers, so those of every subinterpreter are found too. */
#pragma once

#include "common/heap/address_space.h"
#include "common/heap/graph.h"

/* Empty when zeroed. */
struct python_pools {
	struct ranges memory;       /* Settled. It has the empty pools too. */
	ARRAY(struct range) blocks; /* Those in use, in rising order. */
	uint64_t bytes;             /* Of `memory`. */
};

/* The graph has the allocator's blocks as its objects. What looks like a pool inside one of them is only data. */
void python_pools_find(struct python_pools *pools, struct address_space *space, const struct graph *graph);
void python_pools_deinit(struct python_pools *pools);
