#include "analyze/graph/queries/subgraph.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/heap/lost.h"

/* Many nodes can share one large web of bypassed ones, and each walks all of it. */
#define STEP_LIMIT UINT64_C(1000000000)

struct copy {
	struct graph *part;
	const struct graph *whole;
	const struct subgraph_plan *plan;
	uint32_t *index_in_part, *type_in_part; /* Each plus 1. */
	uint32_t *last_visitor, *stack;
	uint64_t steps;
};

static uint32_t copy_string(struct copy *copy, uint32_t string)
{
	return graph_string(copy->part, graph_text(copy->whole, string));
}

static uint32_t copy_type(struct copy *copy, uint32_t node)
{
	uint32_t *known = &copy->type_in_part[copy->whole->nodes.items[node].type_id];
	if (!*known) {
		struct node_type type = *graph_type_of(copy->whole, node);
		type.class_name = copy_string(copy, type.class_name);
		type.type_name = copy_string(copy, type.type_name);
		type.site = copy_string(copy, type.site);
		type.stack = copy_string(copy, type.stack);
		*known = graph_add_type(copy->part, type) + 1;
	}
	return *known - 1;
}

static void copy_edges(struct copy *copy, uint32_t from)
{
	size_t depth = 0;
	copy->last_visitor[from] = from + 1;
	for (copy->stack[depth++] = from; depth;) {
		struct edges edges = graph_edges(copy->whole, copy->stack[--depth]);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++, copy->steps++) {
			if (!copy->plan->kept[*edge] || copy->last_visitor[*edge] == from + 1)
				continue;
			copy->last_visitor[*edge] = from + 1;
			if (copy->index_in_part[*edge])
				*ARRAY_APPEND(&copy->part->edges) = copy->index_in_part[*edge] - 1;
			else
				copy->stack[depth++] = *edge;
		}
	}
}

static void copy_node(struct copy *copy, uint32_t from)
{
	size_t edges_before = copy->part->edges.count, length;
	copy_edges(copy, from);
	if (graph_is_root(copy->whole, from) && copy->part->edges.count == edges_before)
		return;
	struct node node = copy->whole->nodes.items[from];
	const uint8_t *contents = graph_contents(copy->whole, from, &length);
	node.type_id = copy_type(copy, from);
	node.contents = graph_store_contents(copy->part, contents, length);
	node.edge_end = copy->part->edges.count;
	*ARRAY_APPEND(&copy->part->nodes) = node;
}

static void add_outside_root(struct copy *copy)
{
	const struct graph *whole = copy->whole;
	struct node_type type = { .class_name = graph_string(copy->part, "objects outside this subgraph"),
				  .flags = TYPE_INCIDENTAL };
	type.type_name = graph_string(copy->part, "outside");
	uint32_t root_type = graph_add_type(copy->part, type);
	AUTO_FREE uint8_t *fates = find_lost(whole);
	AUTO_FREE bool *held_from_outside = must_calloc(whole->nodes.count + 1, sizeof(bool));
	for (uint32_t node = 0; node < whole->object_count; node++) {
		struct edges edges = graph_edges(whole, node);
		if (!copy->index_in_part[node] && fates[node] == FATE_HELD)
			for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
				held_from_outside[*edge] = true;
	}
	for (uint32_t node = 0; node < whole->object_count; node++)
		if (held_from_outside[node] && copy->index_in_part[node])
			graph_add_root_edge(copy->part, root_type, copy->index_in_part[node] - 1);
}

bool subgraph_build(struct graph *part, const struct graph *whole, const struct subgraph_plan *plan, struct error *err)
{
	size_t count = whole->nodes.count + 1;
	AUTO_FREE uint32_t *index_in_part = must_calloc(count, sizeof(uint32_t));
	AUTO_FREE uint32_t *type_in_part = must_calloc(whole->types.count + 1, sizeof(uint32_t));
	AUTO_FREE uint32_t *last_visitor = must_calloc(count, sizeof(uint32_t));
	AUTO_FREE uint32_t *stack = must_calloc(count, sizeof(uint32_t));
	struct copy copy = { part, whole, plan, index_in_part, type_in_part, last_visitor, stack, 0 };
	part->source = whole->source;
	for (size_t i = 0; i < whole->notes.count; i++)
		graph_note(part, whole->notes.items[i].warning, "%s", graph_text(whole, whole->notes.items[i].text));
	for (uint32_t node = 0; node < whole->object_count; node++)
		if (plan->kept[node] && !(plan->bypassed && plan->bypassed[node]))
			index_in_part[node] = ++part->object_count;
	for (uint32_t node = 0; node < whole->nodes.count; node++) {
		if (graph_is_root(whole, node) ? plan->kept[node] || plan->keep_reachability : index_in_part[node])
			copy_node(&copy, node);
		if (plan->bypassed && copy.steps > STEP_LIMIT)
			return fail(err, "the subgraph is too large to collapse: choose a smaller one");
	}
	if (plan->keep_reachability)
		add_outside_root(&copy);
	return true;
}
