#include "collector/accounting/mapping_table.h"

#include <search.h>
#include <stdlib.h>

#include "common/protocol/wire.h"

struct range {
	uint64_t start, end;
	uint32_t trace;
};

/* Ranges in the tree never overlap, so one that overlaps the key counts as equal. */
static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;
	return (a->start >= b->end) - (a->end <= b->start);
}

void mapping_table_deinit(struct mapping_table *table)
{
	tdestroy(table->tree, free);
	table->tree = NULL;
}

static struct range whole_pages(uint64_t start, uint64_t bytes, uint32_t trace)
{
	return (struct range){ start, start + ALIGN_UP(MIN(bytes, WIRE_POOL_BIT), WIRE_PAGE_BYTES), trace };
}

static void insert(struct mapping_table *table, struct range range)
{
	if (range.start >= range.end)
		return;
	struct range *copy = must_calloc(1, sizeof *copy);
	*copy = range;
	if (!tsearch(copy, &table->tree, compare_ranges))
		out_of_memory();
}

void mapping_table_remove(struct mapping_table *table, uint64_t start, uint64_t bytes)
{
	struct range gone = whole_pages(start, bytes, 0), **found;
	while (bytes && (found = tfind(&gone, &table->tree, compare_ranges))) {
		struct range *range = *found;
		tdelete(range, &table->tree, compare_ranges);
		uint64_t overlap = MIN(range->end, gone.end) - MAX(range->start, gone.start);
		chunk_builder_add(table->chunks, TAG_UNMAP, NUMBERS(overlap, range->trace));
		insert(table, (struct range){ range->start, gone.start, range->trace });
		insert(table, (struct range){ gone.end, range->end, range->trace });
		free(range);
	}
}

void mapping_table_add(struct mapping_table *table, uint64_t start, uint64_t bytes, uint32_t trace)
{
	if (!bytes)
		return;
	struct range range = whole_pages(start, bytes, trace);
	mapping_table_remove(table, start, bytes);
	insert(table, range);
	chunk_builder_add(table->chunks, TAG_MAP, NUMBERS(range.end - range.start, trace));
}

uint32_t mapping_table_trace_at(const struct mapping_table *table, uint64_t address)
{
	struct range **found = tfind(&(struct range){ address, address + 1, 0 }, &table->tree, compare_ranges);
	return found ? (*found)->trace : 0;
}

struct visit {
	mapping_visitor *function;
	void *context;
};

static void visit_node(const void *node, VISIT moment, void *argument)
{
	const struct range *range = *(struct range *const *)node;
	const struct visit *visit = argument;
	if (moment == postorder || moment == leaf)
		visit->function(visit->context, range->start, range->end);
}

void mapping_table_visit(const struct mapping_table *table, mapping_visitor *visit, void *context)
{
	twalk_r(table->tree, visit_node, &(struct visit){ visit, context });
}
