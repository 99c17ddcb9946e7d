/* The source line of each address in one unit. Empty when zeroed. */
#pragma once

#include "collector/symbols/debug_unit.h"
#include "collector/symbols/range_index.h"
#include "collector/symbols/symbolizer.h"

struct line_row {
	uint64_t address;
	uint32_t file, line;
};

struct line_table {
	ARRAY(struct line_row) rows;
	struct range_index sequences; /* Each value is a first row and, in the upper half, a count of rows. */
	char **files;
	size_t file_count, first_file;
};

void line_table_init(struct line_table *table, struct debug_unit *unit);

/* NULL for an unknown number. */
const char *line_table_file(struct line_table *table, uint64_t number);

/* A frame without a function, empty if the address has no line. */
struct source_frame line_table_find(struct line_table *table, uint64_t address);
