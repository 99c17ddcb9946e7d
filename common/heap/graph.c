#include "common/heap/graph.h"

#include <string.h>

#include "common/base/cleanup.h"

void graph_deinit(struct graph *graph)
{
	free(graph->nodes.items);
	free(graph->edges.items);
	free(graph->types.items);
	free(graph->notes.items);
	buffer_deinit(&graph->contents);
	string_table_deinit(&graph->strings);
	pair_map_deinit(&graph->type_ids);
	*graph = (struct graph){ 0 };
}

uint32_t graph_string(struct graph *graph, const char *text)
{
	return *text ? string_table_intern(&graph->strings, text, strlen(text)) : 0;
}

uint32_t graph_add_type(struct graph *graph, struct node_type type)
{
	const uint64_t mixer = 0x9e3779b97f4a7c15;
	uint64_t hash = ((uint64_t)type.class_name << 32 | type.site) * mixer;
	hash = ((hash ^ ((uint64_t)type.type_name << 32 | type.stack)) * mixer) ^ type.flags;
	for (uint32_t rank = 0;; rank++) {
		uint32_t id = pair_map_get(&graph->type_ids, hash, rank);
		if (!id) {
			*ARRAY_APPEND(&graph->types) = type;
			pair_map_set(&graph->type_ids, hash, rank, graph->types.count);
			return graph->types.count - 1;
		}
		if (memcmp(&graph->types.items[id - 1], &type, sizeof type) == 0)
			return id - 1;
	}
}

void graph_note(struct graph *graph, bool warning, const char *format, ...)
{
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	struct graph_note note = { warning, graph_string(graph, text) };
	*ARRAY_APPEND(&graph->notes) = note;
}

uint32_t graph_store_contents(struct graph *graph, const void *bytes, size_t length)
{
	if (!length || graph->contents.length >= UINT32_MAX)
		return 0;
	if (!graph->contents.length)
		buffer_append(&graph->contents, "", 1);
	uint32_t offset = graph->contents.length;
	uint8_t kept = MIN(length, (size_t)GRAPH_CONTENTS_LIMIT_BYTES);
	buffer_append(&graph->contents, &kept, 1);
	buffer_append(&graph->contents, bytes, kept);
	return offset;
}

void graph_add_root_edge(struct graph *graph, uint32_t root_type, uint32_t target)
{
	if (graph->nodes.count == graph->object_count ||
	    graph->nodes.items[graph->nodes.count - 1].type_id != root_type)
		*ARRAY_APPEND(&graph->nodes) = (struct node){ .type_id = root_type };
	*ARRAY_APPEND(&graph->edges) = target;
	graph->nodes.items[graph->nodes.count - 1].edge_end = graph->edges.count;
}

bool graph_has_python_objects(const struct graph *graph)
{
	for (size_t i = 0; i < graph->types.count; i++)
		if (graph->types.items[i].flags & TYPE_PYTHON)
			return true;
	return false;
}
