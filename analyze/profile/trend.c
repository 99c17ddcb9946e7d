#include "analyze/profile/trend.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/cleanup.h"

enum { CHANGE_LIMIT = 3 << 20, FEWEST_POINTS = 16 };

void trend_deinit(struct trend *trend)
{
	free(trend->tracks.items);
	packed_array_deinit(&trend->sizes);
	free(trend->points.items);
	free(trend->changes.items);
	free(trend->recent.items);
	free(trend->track_of_row.items);
	pair_map_deinit(&trend->track_of_far_row);
	pair_map_deinit(&trend->track_ids);
	*trend = (struct trend){ 0 };
}

uint32_t trend_sized_track(struct trend *trend, uint32_t row, uint64_t size, bool mapped)
{
	uint64_t key = size << 1 | mapped;
	uint32_t id = pair_map_get(&trend->track_ids, key, row);
	if (!id) {
		packed_array_set(&trend->sizes, trend->tracks.count, (int64_t)size);
		*ARRAY_APPEND(&trend->tracks) = (struct track){ .row = row, .mapped = mapped };
		pair_map_set(&trend->track_ids, key, row, id = trend->tracks.count);
	}
	return id - 1;
}

uint32_t trend_far_track(struct trend *trend, uint32_t row)
{
	uint32_t id = pair_map_get(&trend->track_of_far_row, row, 0);
	if (!id) {
		*ARRAY_APPEND(&trend->tracks) = (struct track){ .row = row };
		id = trend->tracks.count;
	}
	if (trend_row_is_near(trend, row)) {
		ARRAY_EXTEND(&trend->track_of_row, (size_t)row + 1);
		trend->track_of_row.items[row] = id;
	} else {
		pair_map_set(&trend->track_of_far_row, row, 0, id);
	}
	return id - 1;
}

static uint64_t calls_between(const struct trend_point *from, const struct trend_point *to)
{
	return to->allocations - from->allocations + to->frees - from->frees;
}

/* How much is lost by not seeing between two points. Time in which much changes weighs more than level time, and a
 * stretch that has both weighs more than its parts together, so the edges of a load stay sharp. */
static double weight_between(const struct trend_point *from, const struct trend_point *to)
{
	const double level_share = 1e-4, idle_calls_per_ms = 1e-8;
	double ms = to->ms - from->ms;
	double calls =
		(double)(to->changing_calls - from->changing_calls) + (double)calls_between(from, to) * level_share;
	return ms ? ms * cbrt(calls / ms + idle_calls_per_ms) : 0;
}

static size_t first_open_change(const struct trend *trend)
{
	return trend_first_change(trend, trend->points.count);
}

/* If the track has an open change, that is at `position`. */
ALWAYS_INLINE void add_to_open(struct trend *trend, size_t first_open, struct trend_change change, size_t position)
{
	if (position >= first_open && position < trend->changes.count &&
	    trend->changes.items[position].track == change.track) {
		trend->changes.items[position].amount += change.amount;
	} else {
		position = trend->changes.count;
		*ARRAY_APPEND(&trend->changes) = change;
	}
	trend->tracks.items[change.track].position = position;
}

static void close_point(struct trend *trend, struct trend_point point)
{
	size_t kept = first_open_change(trend);
	for (size_t i = kept; i < trend->changes.count; i++)
		if (trend->changes.items[i].amount)
			trend->changes.items[kept++] = trend->changes.items[i];
	trend->changes.count = kept;
	point.changes_end = trend->changes.count;
	*ARRAY_APPEND(&trend->points) = point;
}

/* Marks the points that stay at the present least weight, and counts them. The first and the last always stay. */
static size_t choose_points(const struct trend *trend, bool *stays)
{
	const struct trend_point *points = trend->points.items;
	size_t count = 0;
	for (size_t i = 0, previous = 0; i < trend->points.count; i++) {
		stays[i] = i == 0 || i + 1 == trend->points.count ||
			   weight_between(&points[previous], &points[i + 1]) > trend->least_weight;
		previous = stays[i] ? i : previous;
		count += stays[i];
	}
	return count;
}

/* Works in place: what is written never passes what has been read. */
static void thin_out(struct trend *trend)
{
	size_t count = trend->points.count;
	AUTO_FREE bool *stays = must_calloc(count, sizeof *stays);
	while (choose_points(trend, stays) > count * 2 / 3)
		trend->least_weight = trend->least_weight * 1.2 + 0.1;
	trend->points.count = trend->changes.count = 0;
	for (size_t i = 0, change = 0; i < count; i++) {
		struct trend_point point = trend->points.items[i];
		for (size_t first_open = first_open_change(trend); change < point.changes_end; change++) {
			struct trend_change moved = trend->changes.items[change];
			add_to_open(trend, first_open, moved, trend->tracks.items[moved.track].position);
		}
		if (stays[i])
			close_point(trend, point);
	}
}

static void close_sample(struct trend *trend)
{
	close_point(trend, trend->sample);
	trend->has_open_sample = false;
	while (trend->points.count >= TREND_POINT_LIMIT ||
	       (trend->changes.count > CHANGE_LIMIT && trend->points.count > FEWEST_POINTS))
		thin_out(trend);
}

void trend_sample(struct trend *trend, uint64_t ms)
{
	struct trend_point sample = { ms, trend->allocations, trend->frees, trend->sample.changing_calls,
				      .unsized_frees = trend->unsized_frees };
	bool changed = false;
	for (size_t i = 0; i < trend->recent.count && !changed; i++)
		changed = trend->recent.items[i].change.amount != 0;
	sample.changing_calls += changed ? calls_between(&trend->sample, &sample) : 0;
	size_t count = trend->points.count;
	if (trend->has_open_sample && weight_between(&trend->points.items[count - 1], &sample) > trend->least_weight)
		close_sample(trend);
	for (size_t i = 0, first_open = first_open_change(trend); i < trend->recent.count; i++)
		add_to_open(trend, first_open, trend->recent.items[i].change, trend->recent.items[i].earlier_position);
	trend->recent.count = 0;
	trend->sample = sample;
	trend->has_open_sample = true;
	if (!count)
		close_sample(trend);
}

void trend_finish(struct trend *trend, uint64_t ms)
{
	if (trend->has_open_sample)
		close_sample(trend);
	trend_sample(trend, ms);
	if (trend->has_open_sample)
		close_sample(trend);
}
