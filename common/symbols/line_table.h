/* The source line of each address in one unit. libdwarf's reader allocates for every row, and in Debian 12's version
 * starts each DWARF 5 sequence in the wrong file. */
#pragma once

#include "common/symbols/line_header.h"
#include "common/symbols/lookup.h"
#include "common/symbols/range_index.h"

struct line_row {
	uint64_t address;
	uint32_t file, line;
};

struct line_table {
	struct line_header header;
	ARRAY(struct line_row) rows;
	struct range_index sequences; /* Each value is a first row and, in the upper half, a count of rows. */
};

void line_table_init(struct line_table *table, struct debug_unit *unit);

/* A frame without a function, empty if the address has no line. */
struct source_frame line_table_find(struct line_table *table, uint64_t address);

/* The line of the nearest row at or before the address that is in this file, or 0. */
uint32_t line_table_latest_in_file(struct line_table *table, uint64_t address, const char *file);
