#include "collector/accounting/mapping_table.h"

#include <search.h>
#include <stdlib.h>
#include <unistd.h>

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
	table->bytes = 0;
}

static struct range whole_pages(uint64_t start, uint64_t bytes, uint32_t trace)
{
	return (struct range){ start, start + ALIGN_UP(MIN(bytes, WIRE_MAX_BYTES), getpagesize()), trace };
}

static void insert(struct mapping_table *table, struct range range)
{
	if (range.start >= range.end)
		return;
	struct range *copy = must_calloc(1, sizeof *copy);
	*copy = range;
	if (!tsearch(copy, &table->tree, compare_ranges))
		out_of_memory();
	table->bytes += range.end - range.start;
}

void mapping_table_remove(struct mapping_table *table, uint64_t start, uint64_t bytes)
{
	struct range gone = whole_pages(start, bytes, 0), **found;
	while (bytes && (found = tfind(&gone, &table->tree, compare_ranges))) {
		struct range *range = *found;
		tdelete(range, &table->tree, compare_ranges);
		table->bytes -= range->end - range->start;
		uint64_t overlap = MIN(range->end, gone.end) - MAX(range->start, gone.start);
		chunk_builder_add(table->chunks, TAG_UNMAP,
				  NUMBERS(overlap, stack_table_file_id(table->stacks, range->trace)));
		insert(table, (struct range){ range->start, gone.start, range->trace });
		insert(table, (struct range){ gone.end, range->end, range->trace });
		free(range);
	}
}

static void write_range(struct mapping_table *table, const struct range *range)
{
	chunk_builder_add(table->chunks, TAG_MAP,
			  NUMBERS(range->end - range->start, stack_table_file_id(table->stacks, range->trace)));
}

void mapping_table_add(struct mapping_table *table, uint64_t start, uint64_t bytes, uint32_t trace)
{
	if (!bytes)
		return;
	struct range range = whole_pages(start, bytes, trace);
	mapping_table_remove(table, start, bytes);
	insert(table, range);
	write_range(table, &range);
}

uint32_t mapping_table_trace_at(const struct mapping_table *table, uint64_t address)
{
	struct range **found = tfind(&(struct range){ address, address + 1, 0 }, &table->tree, compare_ranges);
	return found ? (*found)->trace : 0;
}

typedef void node_visitor(const void *node, VISIT moment, void *argument);

/* twalk_r, which passes an argument on, came only with glibc 2.30. */
static _Thread_local struct walk {
	node_visitor *visit;
	void *argument;
} current_walk;

static void pass_argument(const void *node, VISIT moment, int depth UNUSED)
{
	current_walk.visit(node, moment, current_walk.argument);
}

static void walk(const void *tree, node_visitor *visit, void *argument)
{
	struct walk outer = current_walk;
	current_walk = (struct walk){ visit, argument };
	twalk(tree, pass_argument);
	current_walk = outer;
}

struct visit {
	mapping_visitor *function;
	void *context;
	trace_visitor *trace_function;
};

static void visit_node(const void *node, VISIT moment, void *argument)
{
	struct range *range = *(struct range *const *)node;
	const struct visit *visit = argument;
	if (moment != postorder && moment != leaf)
		return;
	if (visit->function)
		visit->function(visit->context, range->start, range->end);
	else
		visit->trace_function(visit->context, &range->trace);
}

void mapping_table_visit(const struct mapping_table *table, mapping_visitor *visit, void *context)
{
	walk(table->tree, visit_node, &(struct visit){ visit, context, NULL });
}

void mapping_table_visit_traces(struct mapping_table *table, trace_visitor *visit, void *context)
{
	walk(table->tree, visit_node, &(struct visit){ NULL, context, visit });
}

static void write_node(const void *node, VISIT moment, void *table)
{
	if (moment == postorder || moment == leaf)
		write_range(table, *(struct range *const *)node);
}

void mapping_table_write_all(struct mapping_table *table)
{
	walk(table->tree, write_node, table);
}
