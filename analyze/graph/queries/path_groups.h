/* The shortest paths to a set of objects, with like ones grouped: those whose steps have the same labels, once
 * repeats (a list's nodes, a tree's levels) are taken out. */
#pragma once

#include "common/heap/paths.h"

struct path_group {
	uint64_t count, bytes;
	uint32_t example; /* The member with the shortest path. */
	uint32_t longest; /* The most references on a member's path. */
};

struct path_groups {
	ARRAY(struct path_group) list;
};

void path_groups_init(struct path_groups *groups, const struct graph *graph, const struct path_tree *tree,
		      const bool *selected);
void path_groups_deinit(struct path_groups *groups);
