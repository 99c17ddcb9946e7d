#include "analyze/profile/history.h"

#include <stdbool.h>
#include <stdlib.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"

enum { CHANGE_LIMIT = 3 << 20, FEWEST_POINTS = 16 };

void history_deinit(struct history *history)
{
	free(history->points.items);
	free(history->changes.items);
	*history = (struct history){ 0 };
}

void history_apply(const struct history *history, size_t point, int64_t *live_by_row)
{
	const struct history_point *at = &history->points.items[point];
	for (size_t i = at->first_change; i < at->first_change + at->change_count; i++)
		live_by_row[history->changes.items[i].row] += history->changes.items[i].bytes;
}

static size_t first_open_change(const struct history *history)
{
	if (!history->points.count)
		return 0;
	const struct history_point *last = &history->points.items[history->points.count - 1];
	return last->first_change + last->change_count;
}

void history_close_point(struct history *history, uint64_t ms)
{
	size_t first = first_open_change(history);
	*ARRAY_APPEND(&history->points) = (struct history_point){ ms, first, history->changes.count - first };
}

/* Appends one change for each row in [first, end), which lies at or past the end of the changes. */
static void append_sums(struct history *history, size_t first, size_t end, int64_t *sums)
{
	struct history_change *changes = history->changes.items;
	for (size_t i = first; i < end; i++)
		sums[changes[i].row] += changes[i].bytes;
	for (size_t i = first; i < end; i++) {
		uint32_t row = changes[i].row;
		if (sums[row])
			changes[history->changes.count++] = (struct history_change){ sums[row], row };
		sums[row] = 0;
	}
}

void history_sum_open_changes(struct history *history, size_t row_count)
{
	size_t first = first_open_change(history), end = history->changes.count;
	if (end - first <= 2 * row_count)
		return;
	AUTO_FREE int64_t *sums = must_calloc(row_count, sizeof *sums);
	history->changes.count = first;
	append_sums(history, first, end, sums);
}

/* Keeps the first point in each step of time, and the last of all. */
static void double_step(struct history *history, int64_t *sums)
{
	size_t count = history->points.count, first = 0;
	history->step_ms = MAX(history->step_ms * 2, 1);
	history->points.count = history->changes.count = 0;
	uint64_t previous_step = UINT64_MAX;
	for (size_t i = 0; i < count; i++) {
		struct history_point point = history->points.items[i];
		if (point.ms / history->step_ms == previous_step && i + 1 < count)
			continue;
		previous_step = point.ms / history->step_ms;
		append_sums(history, first, point.first_change + point.change_count, sums);
		first = point.first_change + point.change_count;
		history_close_point(history, point.ms);
	}
}

/* Leaves room for the point that ends the recording. */
static bool is_too_large(const struct history *history)
{
	return history->points.count >= HISTORY_POINT_LIMIT ||
	       (history->changes.count > CHANGE_LIMIT && history->points.count > FEWEST_POINTS);
}

void history_thin_out(struct history *history, size_t row_count)
{
	if (!is_too_large(history))
		return;
	AUTO_FREE int64_t *sums = must_calloc(row_count, sizeof *sums);
	while (is_too_large(history))
		double_step(history, sums);
}
