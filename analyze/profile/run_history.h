/* Adds the histories of a run's processes into one, on an even grid of time. Empty when zeroed. */
#pragma once

#include "analyze/profile/history.h"

/* The open changes that take away what a process had at its end. */
struct departure {
	uint64_t ms;
	struct history held;
};

struct run_history {
	uint64_t from_ms; /* Set it before adding. */
	uint64_t step_ms;
	/* Each holds, as open changes, those up to its multiple of the step. */
	struct history slots[HISTORY_POINT_LIMIT];
	ARRAY(struct departure) departures; /* Those that may lie past the run's end. */
};

void run_history_deinit(struct run_history *run);

/* The process's blocks count until `gone_ms`. The run is known to last until `end_ms` at least. */
void run_history_add(struct run_history *run, const struct history *process, uint64_t gone_ms, uint64_t end_ms,
		     size_t row_count);

/* Moves the sum into an empty history. */
void run_history_finish(struct run_history *run, uint64_t end_ms, struct history *sum);
