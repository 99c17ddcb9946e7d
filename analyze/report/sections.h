/* The parts of the text report that are not tables of sites. Each writes nothing if it has nothing to say. */
#pragma once

#include "analyze/report/screen.h"

/* summary.c */
void summary_write(const struct screen *screen);

/* processes.c */
void processes_write(const struct screen *screen);

/* breakdowns.c */
void threads_write(const struct screen *screen);
void suppressions_write(const struct screen *screen);

/* resident.c */
void resident_write(const struct screen *screen);

/* details.c: all that is known of each site in the tables. */
void details_write(const struct screen *screen);
