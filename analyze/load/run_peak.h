/* Finds which stacks held a process's share of its run's peak. That moment is known only after every file has been
 * read, so the part that holds it is read again, up to there. */
#pragma once

#include "analyze/load/run_plan.h"
#include "analyze/profile/run_sweep.h"

/* Adds the shares to the rows, and to the totals of the input. The member's window opened in its part `opening_part`.
 */
bool run_peak_publish(struct profile *profile, const struct run_clock *clock, const struct run_member *member,
		      size_t opening_part, size_t input_index, const struct pin pins[GAUGE_COUNT], struct error *err);
