#include "analyze/graph/queries/census.h"

#include <string.h>

#include "common/base/cleanup.h"

void census_deinit(struct census *census)
{
	free(census->rows.items);
	string_table_deinit(&census->names);
	*census = (struct census){ 0 };
}

uint32_t census_key_string(const struct node_type *type, enum census_key key)
{
	return key == BY_CLASS ? type->class_name : key == BY_TYPE ? type->type_name : type->site;
}

const char *census_name(const struct graph *graph, uint32_t string)
{
	return string ? graph_text(graph, string) : "(unknown)";
}

const char *census_key_name(enum census_key key)
{
	return key == BY_CLASS ? "class" : key == BY_TYPE ? "type" : "site";
}

struct census_row *census_row(struct census *census, const char *name)
{
	uint32_t id = string_table_intern(&census->names, name, strlen(name));
	if (id > census->rows.count)
		*ARRAY_APPEND(&census->rows) = (struct census_row){ .name = string_table_text(&census->names, id) };
	return &census->rows.items[id - 1];
}

void census_add(struct census *census, int set, const struct graph *graph, const bool *selected, enum census_key key)
{
	AUTO_FREE uint64_t *counts = must_calloc(graph->types.count + 1, sizeof *counts);
	AUTO_FREE uint64_t *bytes = must_calloc(graph->types.count + 1, sizeof *bytes);
	for (uint32_t i = 0; i < graph->object_count; i++) {
		const struct node *node = &graph->nodes.items[i];
		counts[node->type_id] += selected[i];
		bytes[node->type_id] += selected[i] ? node->bytes : 0;
	}
	for (size_t i = 0; i < graph->types.count; i++) {
		if (!counts[i])
			continue;
		struct census_row *row =
			census_row(census, census_name(graph, census_key_string(&graph->types.items[i], key)));
		row->count[set] += counts[i];
		row->bytes[set] += bytes[i];
		census->total.count[set] += counts[i];
		census->total.bytes[set] += bytes[i];
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct census_row *a = left, *b = right;
	int first = COMPARE(b->bytes[0], a->bytes[0]) ?: COMPARE(b->count[0], a->count[0]);
	int second = COMPARE(b->bytes[1], a->bytes[1]) ?: COMPARE(b->count[1], a->count[1]);
	return first ?: second ?: strcmp(a->name, b->name);
}

void census_sort(struct census *census)
{
	ARRAY_SORT(&census->rows, compare_rows);
}
