#include "analyze/profile/run_history.h"

#include <stdlib.h>

#include "common/base/macros.h"

enum { FIRST_STEP_MS = 10 };

void run_history_deinit(struct run_history *run)
{
	for (size_t slot = 0; slot < HISTORY_POINT_LIMIT; slot++)
		history_deinit(&run->slots[slot]);
	for (size_t i = 0; i < run->departures.count; i++)
		history_deinit(&run->departures.items[i].held);
	free(run->departures.items);
}

static void add_changes(struct history *sum, const struct history *from, size_t first, size_t count, int sign)
{
	for (size_t i = first; i < first + count; i++)
		*ARRAY_APPEND(&sum->changes) =
			(struct history_change){ sign * from->changes.items[i].bytes, from->changes.items[i].row };
}

static void double_step(struct run_history *run, size_t row_count)
{
	run->step_ms *= 2;
	for (size_t slot = 2; slot < HISTORY_POINT_LIMIT; slot++) {
		struct history *sum = &run->slots[(slot + 1) / 2];
		add_changes(sum, &run->slots[slot], 0, run->slots[slot].changes.count, 1);
		history_sum_open_changes(sum, row_count);
		history_deinit(&run->slots[slot]);
	}
}

static uint64_t slot_of(const struct run_history *run, uint64_t ms)
{
	return (MAX(ms, run->from_ms) - run->from_ms + run->step_ms - 1) / run->step_ms;
}

static void add_at(struct run_history *run, uint64_t ms, const struct history *process, struct history_point changes,
		   size_t row_count)
{
	while (slot_of(run, ms) >= HISTORY_POINT_LIMIT - 1)
		double_step(run, row_count);
	struct history *slot = &run->slots[slot_of(run, ms)];
	add_changes(slot, process, changes.first_change, changes.change_count, 1);
	history_sum_open_changes(slot, row_count);
}

static void take_departures(struct run_history *run, uint64_t end_ms, size_t row_count)
{
	size_t kept = 0;
	for (size_t i = 0; i < run->departures.count; i++) {
		struct departure departure = run->departures.items[i];
		if (departure.ms > end_ms) {
			run->departures.items[kept++] = departure;
			continue;
		}
		add_at(run, departure.ms, &departure.held,
		       (struct history_point){ .change_count = departure.held.changes.count }, row_count);
		history_deinit(&departure.held);
	}
	run->departures.count = kept;
}

void run_history_add(struct run_history *run, const struct history *process, uint64_t gone_ms, uint64_t end_ms,
		     size_t row_count)
{
	run->step_ms = MAX(run->step_ms, (uint64_t)FIRST_STEP_MS);
	for (size_t i = 0; i < process->points.count; i++)
		add_at(run, process->points.items[i].ms, process, process->points.items[i], row_count);
	struct departure departure = { .ms = gone_ms };
	add_changes(&departure.held, process, 0, process->changes.count, -1);
	history_sum_open_changes(&departure.held, row_count);
	*ARRAY_APPEND(&run->departures) = departure;
	take_departures(run, end_ms, row_count);
}

void run_history_finish(struct run_history *run, uint64_t end_ms, struct history *sum)
{
	sum->step_ms = run->step_ms = MAX(run->step_ms, (uint64_t)FIRST_STEP_MS);
	for (size_t slot = 0; slot <= MIN(slot_of(run, end_ms), (uint64_t)HISTORY_POINT_LIMIT - 1); slot++) {
		add_changes(sum, &run->slots[slot], 0, run->slots[slot].changes.count, 1);
		history_close_point(sum, MIN(run->from_ms + slot * run->step_ms, end_ms));
		history_deinit(&run->slots[slot]);
	}
}
