/* For drawings: live bytes per row at up to HISTORY_POINT_LIMIT moments, kept as changes from one to the next:
 *
 *	int64_t *live = must_calloc(profile->rows.count, sizeof *live);
 *	for (size_t point = 0; point < profile->history.points.count; point++)
 *		history_apply(&profile->history, point, live);
 *
 * The last point is the end of the recording or window. The peak is not a point: it is each row's COST_PEAK, at the
 * input's `peak_ms`. Hidden and suppressed rows are included, so that the sum is the timeline's live total. */
#pragma once

#include <stdint.h>

#include "common/base/memory.h"

enum { HISTORY_POINT_LIMIT = 128 };

struct __attribute__((packed)) history_change {
	int64_t bytes;
	uint32_t row;
};

struct history_point {
	uint64_t ms;
	size_t first_change, change_count; /* A row may occur more than once. */
};

struct history {
	ARRAY(struct history_point) points;
	ARRAY(struct history_change) changes;
	uint64_t step_ms; /* Points closer than this are not worth adding. */
};

void history_deinit(struct history *history);

/* Takes `live_by_row` from the previous point to this one. */
void history_apply(const struct history *history, size_t point, int64_t *live_by_row);

/* Ends a point made of the changes appended since the last one. */
void history_close_point(struct history *history, uint64_t ms);

/* Sums the changes since the last point by row, if there are many more of them than rows. */
void history_sum_open_changes(struct history *history, size_t row_count);

/* Merges neighbouring points if there are too many of them or of their changes. */
void history_thin_out(struct history *history, size_t row_count);
