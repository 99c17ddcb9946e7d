#include "common/heap/lost.h"

#include "common/base/cleanup.h"

enum { UNSEEN = FATE_LOST_INDIRECTLY + 1, UNREACHABLE };

/* Gives the mark `to` to all that `start` reaches through nodes marked `from`. */
static void spread(const struct graph *graph, uint32_t start, uint8_t *marks, uint8_t from, uint8_t to, uint32_t *stack)
{
	size_t depth = 0;
	marks[start] = to;
	for (stack[depth++] = start; depth;) {
		struct edges edges = graph_edges(graph, stack[--depth]);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
			if (marks[*edge] == from) {
				marks[*edge] = to;
				stack[depth++] = *edge;
			}
		}
	}
}

uint8_t *find_lost(const struct graph *graph)
{
	size_t count = graph->nodes.count;
	uint8_t *marks = must_calloc(count + 1, 1);
	AUTO_FREE uint32_t *stack = must_calloc(count + 1, sizeof *stack);
	for (size_t node = 0; node < count; node++)
		marks[node] = UNSEEN;
	for (uint32_t root = graph->object_count; root < count; root++)
		spread(graph, root, marks, UNSEEN, FATE_HELD, stack);

	/* A leader is a lost object that no earlier leader reaches. When they are taken from the last to the first, one
	 * that is still unmarked has no lost holder outside its own cycle, and so is lost directly. */
	ARRAY(uint32_t) leaders = { 0 };
	for (uint32_t node = 0; node < graph->object_count; node++) {
		if (marks[node] == UNSEEN) {
			*ARRAY_APPEND(&leaders) = node;
			spread(graph, node, marks, UNSEEN, UNREACHABLE, stack);
		}
	}
	while (leaders.count) {
		uint32_t leader = leaders.items[--leaders.count];
		if (marks[leader] == UNREACHABLE) {
			spread(graph, leader, marks, UNREACHABLE, FATE_LOST_INDIRECTLY, stack);
			marks[leader] = FATE_LOST_DIRECTLY;
		}
	}
	free(leaders.items);
	return marks;
}
