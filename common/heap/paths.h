/* Finds the shortest paths from the roots to objects, and who refers to an object. */
#pragma once

#include "common/heap/graph.h"

/* A path leads through an incidental node only where there is no other. */
struct path_tree {
	uint32_t *parent; /* NO_NODE for roots and for what is unreachable. */
	uint32_t *order;  /* The reachable nodes, each after its parent. */
	size_t reached;
};

void path_tree_init(struct path_tree *tree, const struct graph *graph);
void path_tree_deinit(struct path_tree *tree);

static inline bool path_tree_reaches(const struct path_tree *tree, const struct graph *graph, uint32_t node)
{
	return graph_is_root(graph, node) || tree->parent[node] != NO_NODE;
}

/* Also marks every node on the path to a marked one. */
void path_tree_mark_ancestors(const struct path_tree *tree, bool *marked);

static inline bool path_is_landmark(const struct graph *graph, uint32_t node)
{
	return graph_is_root(graph, node) ||
	       ((graph_type_of(graph, node)->flags & TYPE_NAMED) && graph->nodes.items[node].contents);
}

/* The nearest root, class or module at or above the node, or NO_NODE if there is none close by. */
uint32_t path_tree_landmark(const struct path_tree *tree, const struct graph *graph, uint32_t node);

struct holders {
	uint32_t *starts, *nodes;
};

void holders_init(struct holders *holders, const struct graph *graph);
void holders_deinit(struct holders *holders);

static inline struct edges holders_of(const struct holders *holders, uint32_t node)
{
	return (struct edges){ holders->nodes + holders->starts[node], holders->nodes + holders->starts[node + 1] };
}
