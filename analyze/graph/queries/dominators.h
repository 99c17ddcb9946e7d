/* The dominator tree: a node's dominator is the nearest one that every path from the roots to it goes through. */
#pragma once

#include "common/heap/graph.h"

struct dominator_tree {
	uint32_t *dominator; /* NO_NODE for roots, for what several roots share, and for what is unreachable. */
	uint32_t *order;     /* The reachable nodes, each after its dominator. */
	size_t reached;
};

void dominator_tree_init(struct dominator_tree *tree, const struct graph *graph);
void dominator_tree_deinit(struct dominator_tree *tree);
