#include "common/heap/paths.h"

#include <stdlib.h>
#include <string.h>

enum { LANDMARK_STEP_LIMIT = 100 };

static bool is_incidental(const struct graph *graph, uint32_t node)
{
	return graph_type_of(graph, node)->flags & TYPE_INCIDENTAL;
}

static void expand(struct path_tree *tree, const struct graph *graph, uint32_t node)
{
	struct edges edges = graph_edges(graph, node);
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
		if (tree->parent[*edge] == NO_NODE) {
			tree->parent[*edge] = node;
			tree->order[tree->reached++] = *edge;
		}
	}
}

void path_tree_init(struct path_tree *tree, const struct graph *graph)
{
	size_t count = graph->nodes.count;
	*tree = (struct path_tree){ must_calloc(count + 1, sizeof(uint32_t)), must_calloc(count + 1, sizeof(uint32_t)),
				    0 };
	memset(tree->parent, 0xff, count * sizeof *tree->parent);
	for (uint32_t root = graph->object_count; root < count; root++)
		tree->order[tree->reached++] = root;
	for (size_t i = 0; i < tree->reached; i++)
		if (!is_incidental(graph, tree->order[i]))
			expand(tree, graph, tree->order[i]);
	size_t first_round = tree->reached;
	for (size_t i = 0; i < tree->reached; i++)
		if (i >= first_round || is_incidental(graph, tree->order[i]))
			expand(tree, graph, tree->order[i]);
}

void path_tree_deinit(struct path_tree *tree)
{
	free(tree->parent);
	free(tree->order);
	*tree = (struct path_tree){ 0 };
}

void path_tree_mark_ancestors(const struct path_tree *tree, bool *marked)
{
	for (size_t i = tree->reached; i--;) {
		uint32_t node = tree->order[i];
		if (marked[node] && tree->parent[node] != NO_NODE)
			marked[tree->parent[node]] = true;
	}
}

uint32_t path_tree_landmark(const struct path_tree *tree, const struct graph *graph, uint32_t node)
{
	for (int step = 0; step < LANDMARK_STEP_LIMIT && node != NO_NODE; step++, node = tree->parent[node])
		if (path_is_landmark(graph, node))
			return node;
	return NO_NODE;
}

void holders_init(struct holders *holders, const struct graph *graph)
{
	size_t count = graph->nodes.count;
	holders->starts = must_calloc(count + 2, sizeof *holders->starts);
	holders->nodes = must_calloc(graph->edges.count + 1, sizeof *holders->nodes);
	/* Counted two places up, and filled one place up, the starts end where they belong. */
	for (size_t i = 0; i < graph->edges.count; i++)
		holders->starts[graph->edges.items[i] + 2]++;
	for (size_t node = 2; node < count + 2; node++)
		holders->starts[node] += holders->starts[node - 1];
	for (uint32_t node = 0; node < count; node++) {
		struct edges edges = graph_edges(graph, node);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			holders->nodes[holders->starts[*edge + 1]++] = node;
	}
}

void holders_deinit(struct holders *holders)
{
	free(holders->starts);
	free(holders->nodes);
	*holders = (struct holders){ 0 };
}
