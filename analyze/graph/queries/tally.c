#include "analyze/graph/queries/tally.h"

#include <string.h>

#include "common/cleanup.h"

void tally_deinit(struct tally *tally)
{
	free(tally->rows.items);
	string_table_deinit(&tally->names);
	*tally = (struct tally){ 0 };
}

uint32_t tally_key_string(const struct node_kind *kind, enum tally_key key)
{
	return key == BY_CLASS ? kind->class_name : key == BY_TYPE ? kind->type : kind->site;
}

const char *tally_name(const struct graph *graph, uint32_t string)
{
	return string ? graph_text(graph, string) : "(unknown)";
}

const char *tally_key_name(enum tally_key key)
{
	return key == BY_CLASS ? "class" : key == BY_TYPE ? "type" : "site";
}

struct tally_row *tally_row(struct tally *tally, const char *name)
{
	uint32_t id = string_table_intern(&tally->names, name, strlen(name));
	if (id > tally->rows.count)
		*ARRAY_APPEND(&tally->rows) = (struct tally_row){ .name = string_table_text(&tally->names, id) };
	return &tally->rows.items[id - 1];
}

void tally_add(struct tally *tally, int set, const struct graph *graph, const bool *selected, enum tally_key key)
{
	AUTO_FREE uint64_t *counts = must_calloc(graph->kinds.count + 1, sizeof *counts);
	AUTO_FREE uint64_t *bytes = must_calloc(graph->kinds.count + 1, sizeof *bytes);
	for (uint32_t i = 0; i < graph->object_count; i++) {
		const struct node *node = &graph->nodes.items[i];
		counts[node->kind] += selected[i];
		bytes[node->kind] += selected[i] ? node->bytes : 0;
	}
	for (size_t i = 0; i < graph->kinds.count; i++) {
		if (!counts[i])
			continue;
		struct tally_row *row =
			tally_row(tally, tally_name(graph, tally_key_string(&graph->kinds.items[i], key)));
		row->count[set] += counts[i];
		row->bytes[set] += bytes[i];
		tally->total.count[set] += counts[i];
		tally->total.bytes[set] += bytes[i];
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct tally_row *a = left, *b = right;
	for (int set = 0; set < 2; set++) {
		if (a->bytes[set] != b->bytes[set])
			return a->bytes[set] > b->bytes[set] ? -1 : 1;
		if (a->count[set] != b->count[set])
			return a->count[set] > b->count[set] ? -1 : 1;
	}
	return strcmp(a->name, b->name);
}

void tally_sort(struct tally *tally)
{
	if (tally->rows.count)
		qsort(tally->rows.items, tally->rows.count, sizeof *tally->rows.items, compare_rows);
}
