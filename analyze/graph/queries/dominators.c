/* Lengauer and Tarjan's algorithm with path compression, and with explicit stacks. It works on depth-first numbers:
 * 1 is an imagined node above all roots, and 0 is none. */
#include "analyze/graph/queries/dominators.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/heap/paths.h"

enum { TOP = 1 };

/* What a walk up the forest reads, in one cache line. */
struct link {
	uint32_t ancestor; /* At first the parent in the search. */
	uint32_t best,
		best_semi; /* The number with the least semidominator up to the ancestor, and that semidominator. */
	uint32_t semi;
};

struct search {
	const struct graph *graph;
	uint32_t count;
	uint32_t *number; /* By node; the others are by number. */
	struct link *links;
	uint32_t *node, *stack;
	uint32_t *dominator; /* While a number waits in a bucket, the next one there. */
	uint32_t *bucket;
};

static uint32_t enter(struct search *search, uint32_t node, uint32_t parent)
{
	uint32_t number = search->number[node] = ++search->count;
	search->node[number] = node;
	search->links[number] = (struct link){ parent, number, number, number };
	return number;
}

static void number_from(struct search *search, uint32_t root)
{
	uint32_t *edges_done = search->stack;
	for (uint32_t current = enter(search, root, TOP); current != TOP;) {
		struct edges edges = graph_edges(search->graph, search->node[current]);
		const uint32_t *edge = edges.begin ? edges.begin + edges_done[current] : NULL;
		while (edge != edges.end && search->number[*edge])
			edge++;
		if (edge == edges.end) {
			current = search->links[current].ancestor;
		} else {
			edges_done[current] = edge + 1 - edges.begin;
			current = enter(search, *edge, current);
		}
	}
}

/* Numbers from `first_linked` up are in the forest. Makes the link of one of them skip to the root of its tree. */
static const struct link *compress(struct search *search, uint32_t number, uint32_t first_linked)
{
	struct link *links = search->links;
	size_t depth = 0;
	for (uint32_t step = number; links[step].ancestor >= first_linked; step = links[step].ancestor)
		search->stack[depth++] = step;
	while (depth) {
		struct link *link = &links[search->stack[--depth]];
		const struct link *above = &links[link->ancestor];
		if (above->best_semi < link->best_semi) {
			link->best = above->best;
			link->best_semi = above->best_semi;
		}
		link->ancestor = above->ancestor;
	}
	return &links[number];
}

static void find_semidominator(struct search *search, const struct holders *holders, uint32_t number)
{
	uint32_t parent = search->links[number].ancestor, semi = parent;
	struct edges edges = holders_of(holders, search->node[number]);
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
		uint32_t holder = search->number[*edge];
		uint32_t candidate = holder > number ? compress(search, holder, number + 1)->best_semi : holder;
		if (holder)
			semi = MIN(semi, candidate);
	}
	search->links[number].semi = search->links[number].best_semi = semi;
	search->dominator[number] = search->bucket[semi];
	search->bucket[semi] = number;
	while (search->bucket[parent]) {
		uint32_t waiting = search->bucket[parent];
		const struct link *link = compress(search, waiting, number);
		search->bucket[parent] = search->dominator[waiting];
		search->dominator[waiting] = link->best_semi < link->semi ? link->best : parent;
	}
}

void dominator_tree_init(struct dominator_tree *tree, const struct graph *graph)
{
	AUTO_FREE struct link *links = must_calloc(graph->nodes.count + 2, sizeof *links);
	struct search search = { .graph = graph, .count = TOP, .links = links };
	uint32_t **arrays[] = { &search.number, &search.node, &search.dominator, &search.stack, &search.bucket };
	for (size_t i = 0; i < ARRAY_LENGTH(arrays); i++)
		*arrays[i] = must_calloc(graph->nodes.count + 2, sizeof(uint32_t));
	search.node[TOP] = NO_NODE;
	for (uint32_t root = graph->object_count; root < graph->nodes.count; root++)
		number_from(&search, root);

	struct holders holders;
	holders_init(&holders, graph);
	for (uint32_t number = search.count; number > TOP; number--)
		find_semidominator(&search, &holders, number);
	holders_deinit(&holders);

	*tree = (struct dominator_tree){ search.number, search.stack, 0 };
	search.number = search.stack = NULL;
	memset(tree->dominator, 0xff, graph->nodes.count * sizeof *tree->dominator);
	for (uint32_t number = TOP + 1; number <= search.count; number++) {
		if (search.dominator[number] != links[number].semi)
			search.dominator[number] = search.dominator[search.dominator[number]];
		tree->dominator[search.node[number]] = search.node[search.dominator[number]];
		tree->order[tree->reached++] = search.node[number];
	}
	for (size_t i = 0; i < ARRAY_LENGTH(arrays); i++)
		free(*arrays[i]);
}

void dominator_tree_deinit(struct dominator_tree *tree)
{
	free(tree->dominator);
	free(tree->order);
	*tree = (struct dominator_tree){ 0 };
}
