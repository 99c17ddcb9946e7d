#include "analyze/graph/queries/lost_cycles.h"

#include "analyze/graph/queries/labels.h"
#include "common/base/cleanup.h"
#include "common/heap/components.h"
#include "common/heap/lost.h"

struct finder {
	const struct graph *graph;
	struct components components;
	uint32_t *parent; /* Plus 1. Each component is searched once, so it needs no clearing. */
	uint32_t *queue;
	struct pair_map group_ids;
};

/* Searches breadth first, and returns the last object of the shortest round from `start`. */
static uint32_t find_round(struct finder *finder, uint32_t start)
{
	const uint32_t *component = finder->components.of;
	finder->queue[0] = start;
	for (size_t next = 0, count = 1; next < count; next++) {
		uint32_t node = finder->queue[next];
		struct edges edges = graph_edges(finder->graph, node);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
			if (*edge == start && node != start)
				return node;
			if (*edge != start && component[*edge] == component[start] && !finder->parent[*edge]) {
				finder->parent[*edge] = node + 1;
				finder->queue[count++] = *edge;
			}
		}
	}
	return start;
}

static uint64_t label_hash(const struct graph *graph, uint32_t node)
{
	uint64_t hash = (node_label_key(graph, node) + 1) * 0x9e3779b97f4a7c15;
	return (hash ^ hash >> 29) * 0x9e3779b97f4a7c15;
}

/* A run of like objects counts once, so that rings of different lengths are one group. */
static uint64_t shape_of_round(const struct finder *finder, uint32_t last)
{
	uint64_t shape = 0, previous = 0;
	for (uint32_t node = last; node != NO_NODE; node = finder->parent[node] - 1) {
		uint64_t label = label_hash(finder->graph, node);
		if (label != previous)
			shape = (shape ^ shape >> 31) * 31 + label;
		previous = label;
	}
	return shape;
}

static void add_cycle(struct lost_cycles *cycles, struct finder *finder, const uint32_t *members, size_t count)
{
	const struct graph *graph = finder->graph;
	uint32_t start = members[0];
	uint64_t bytes = 0;
	/* Like cycles must start at like objects. */
	for (size_t i = 0; i < count; i++) {
		bytes += graph->nodes.items[members[i]].bytes;
		if ((COMPARE(node_label_key(graph, members[i]), node_label_key(graph, start))
			     ?: COMPARE(members[i], start)) < 0)
			start = members[i];
	}
	uint32_t last = find_round(finder, start);
	uint64_t shape = shape_of_round(finder, last);
	uint32_t id = pair_map_get(&finder->group_ids, shape, 0);
	if (!id) {
		struct cycle_group group = { 0 };
		for (uint32_t node = last; node != NO_NODE; node = finder->parent[node] - 1)
			*ARRAY_APPEND(&group.example) = node;
		*ARRAY_APPEND(&cycles->groups) = group;
		pair_map_set(&finder->group_ids, shape, 0, id = cycles->groups.count);
	}
	cycles->groups.items[id - 1].cycles++;
	cycles->groups.items[id - 1].count += count;
	cycles->groups.items[id - 1].bytes += bytes;
}

/* By the number of each component. Those that it refers to come later in the order, and so are known by then. */
static bool *find_wanted(const struct graph *graph, const struct components *components, const bool *selected)
{
	bool *wanted = must_calloc(graph->nodes.count + 1, sizeof *wanted);
	for (size_t i = components->count; i--;) {
		uint32_t node = components->order[i];
		struct edges edges = graph_edges(graph, node);
		wanted[components->of[node]] |= selected[node];
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			wanted[components->of[node]] |= wanted[components->of[*edge]];
	}
	return wanted;
}

void lost_cycles_init(struct lost_cycles *cycles, const struct graph *graph, const bool *selected)
{
	*cycles = (struct lost_cycles){ 0 };
	AUTO_FREE uint8_t *fates = find_lost(graph);
	AUTO_FREE uint32_t *parent = must_calloc(graph->nodes.count + 1, sizeof *parent);
	AUTO_FREE uint32_t *queue = must_calloc(graph->nodes.count + 1, sizeof *queue);
	struct finder finder = { graph, .parent = parent, .queue = queue };
	const struct components *components = &finder.components;
	components_init(&finder.components, graph, fates);
	AUTO_FREE bool *wanted = find_wanted(graph, components, selected);
	for (size_t start = 0, end; start < components->count; start = end) {
		end = components_end(components, start);
		if (end - start > 1 && wanted[components->of[components->order[start]]])
			add_cycle(cycles, &finder, components->order + start, end - start);
	}
	components_deinit(&finder.components);
	pair_map_deinit(&finder.group_ids);
}

void lost_cycles_deinit(struct lost_cycles *cycles)
{
	for (size_t i = 0; i < cycles->groups.count; i++)
		free(cycles->groups.items[i].example.items);
	free(cycles->groups.items);
	*cycles = (struct lost_cycles){ 0 };
}
