/* The text report's tables of sites, and the stacks behind them. */
#pragma once

#include "analyze/report/screen.h"

enum table {
	TABLE_GROWTH,
	TABLE_LOST,
	TABLE_PEAK,
	TABLE_LEAKED,
	TABLE_CALLS,
	TABLE_TEMPORARY,
	TABLE_MAPPED,
	TABLE_COUNT
};

/* Whether it is wanted and has something to show. */
bool table_is_shown(const struct screen *screen, enum table table);

size_t table_row_limit(const struct screen *screen);

/* The sites that the table lists, in its order. */
struct ranking table_sites(const struct screen *screen, enum table table);

void table_write(const struct screen *screen, enum table table);

/* The top stack of each table that is shown, unless the tables have listed their stacks already. */
void tables_write_top_stacks(const struct screen *screen);
