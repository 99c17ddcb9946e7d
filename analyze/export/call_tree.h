/* A call tree of bounded size, for any number of stacks. The heaviest nodes are kept; what is left under each is
 * merged into one child, so every figure in the tree is exact. */
#pragma once

#include "analyze/profile/profile.h"

/* Positive and negative costs are summed apart, so that a change which cancels out still shows. */
struct call_sums {
	int64_t gains[COST_CHOICES], losses[COST_CHOICES];
};

struct call_stack {
	uint32_t stack;
	int64_t costs[COST_CHOICES];
};

struct call_node {
	uint32_t parent;
	uint32_t frame;        /* The profile's. Not set in the root or in a merged node. */
	uint32_t merged_count; /* How many children of the parent this node stands for, or 0 for a frame. */
	struct call_sums sums;
};

/* Node 0 is the root. A parent comes before its children; they are heaviest first, and a merged one last. */
struct call_tree {
	ARRAY(struct call_node) nodes;
	size_t merged_count; /* Of all merged nodes together. */
};

struct call_tree_shape {
	bool bottom_up;
	bool by_function;   /* The lines of a function are one node. */
	size_t node_limit;  /* Merged nodes come on top: at most one for each other node. */
	size_t depth_limit; /* Counted in frames. */
	double least_share; /* A node needs this part of the total of some cost. */
};

/* Reorders and overwrites `stacks`. */
struct call_tree call_tree_build(const struct profile *profile, struct call_stack *stacks, size_t count,
				 const struct call_tree_shape *shape);
void call_tree_deinit(struct call_tree *tree);
