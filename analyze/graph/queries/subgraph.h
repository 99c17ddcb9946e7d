/* Copies a part of a graph into a graph of its own, for exporting it or for narrowing the shell to it. */
#pragma once

#include "common/base/error.h"
#include "common/heap/graph.h"

/* The arrays are by node of the whole graph. */
struct subgraph_plan {
	const bool *kept;
	const bool
		*bypassed; /* Kept nodes to leave out while the references that lead through them stay. May be NULL. */
	/* Keep every root that refers to a kept object, and add one that stands for the holders that are left out.
	 * What was reachable then stays so. */
	bool keep_reachability;
};

/* Fills an empty graph, which borrows nothing. Its objects are the kept ones that are not bypassed, in their order. */
bool subgraph_build(struct graph *part, const struct graph *whole, const struct subgraph_plan *plan, struct error *err);
