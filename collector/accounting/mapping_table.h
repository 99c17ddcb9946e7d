/* Follows the anonymous mappings that a program makes itself, and the stack that made each. Ranges are whole pages and
 * never overlap. Each change is also written to the chunk. */
#pragma once

#include "collector/accounting/stack_table.h"
#include "collector/output/chunk.h"

struct mapping_table {
	void *tree;
	uint64_t bytes; /* Of all ranges. */
	struct chunk_builder *chunks;
	struct stack_table *stacks;
};

void mapping_table_deinit(struct mapping_table *table);

/* Replaces whatever was there. */
void mapping_table_add(struct mapping_table *table, uint64_t start, uint64_t bytes, uint32_t trace);

void mapping_table_remove(struct mapping_table *table, uint64_t start, uint64_t bytes);

/* The stack that mapped the address, or 0. */
uint32_t mapping_table_trace_at(const struct mapping_table *table, uint64_t address);

typedef void mapping_visitor(void *context, uint64_t start, uint64_t end);

void mapping_table_visit(const struct mapping_table *table, mapping_visitor *visit, void *context);

/* Writes each mapping as if it had just been made. */
void mapping_table_write_all(struct mapping_table *table);

/* The visitor may change the trace. */
typedef void trace_visitor(void *context, uint32_t *trace);

void mapping_table_visit_traces(struct mapping_table *table, trace_visitor *visit, void *context);
