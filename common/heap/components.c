#include "common/heap/components.h"

#include "common/base/cleanup.h"
#include "common/heap/lost.h"

/* Tarjan's algorithm, with a stack of its own, since a lost list may be millions long. */
struct visit {
	uint32_t node, next_edge;
	uint32_t lowest; /* The earliest open object that it is known to reach. */
};

struct search {
	struct components *components;
	const struct graph *graph;
	const uint8_t *fates;
	uint32_t *position; /* In `order` plus 1, while the object is open. */
	/* The open objects are at the front of `order`, and the finished components fill it from the back. */
	size_t open_count, first_finished;
	ARRAY(struct visit) path;
};

static void enter(struct search *search, uint32_t node)
{
	search->components->order[search->open_count++] = node;
	search->position[node] = search->open_count;
	*ARRAY_APPEND(&search->path) = (struct visit){ node, 0, search->open_count };
}

static void leave(struct search *search)
{
	struct components *components = search->components;
	struct visit visit = search->path.items[--search->path.count];
	if (visit.lowest < search->position[visit.node]) {
		struct visit *caller = &search->path.items[search->path.count - 1];
		caller->lowest = MIN(caller->lowest, visit.lowest);
		return;
	}
	while (search->open_count >= visit.lowest) {
		uint32_t member = components->order[--search->open_count];
		components->order[--search->first_finished] = member;
		components->of[member] = visit.node + 1;
	}
}

static void search_from(struct search *search, uint32_t start)
{
	for (enter(search, start); search->path.count;) {
		struct visit *visit = &search->path.items[search->path.count - 1];
		struct edges edges = graph_edges(search->graph, visit->node);
		if (!edges.begin || visit->next_edge == edges.end - edges.begin) {
			leave(search);
			continue;
		}
		uint32_t target = edges.begin[visit->next_edge++];
		if (search->fates[target] == FATE_HELD || search->components->of[target])
			continue;
		if (search->position[target])
			visit->lowest = MIN(visit->lowest, search->position[target]);
		else
			enter(search, target);
	}
}

void components_init(struct components *components, const struct graph *graph, const uint8_t *fates)
{
	size_t count = 0;
	for (uint32_t node = 0; node < graph->object_count; node++)
		count += fates[node] != FATE_HELD;
	*components = (struct components){ must_calloc(count + 1, sizeof(uint32_t)), count,
					   must_calloc(graph->nodes.count + 1, sizeof(uint32_t)) };
	AUTO_FREE uint32_t *position = must_calloc(graph->nodes.count + 1, sizeof *position);
	struct search search = { components, graph, fates, position, .first_finished = count };
	for (uint32_t node = 0; node < graph->object_count; node++)
		if (fates[node] != FATE_HELD && !position[node])
			search_from(&search, node);
	free(search.path.items);
}

void components_deinit(struct components *components)
{
	free(components->order);
	free(components->of);
	*components = (struct components){ 0 };
}

size_t components_end(const struct components *components, size_t start)
{
	size_t end = start + 1;
	while (end < components->count &&
	       components->of[components->order[end]] == components->of[components->order[start]])
		end++;
	return end;
}
