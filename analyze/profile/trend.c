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
	free(trend->open.items);
	packed_array_deinit(&trend->recent_amounts);
	packed_array_deinit(&trend->open_amounts);
	free(trend->track_of_row.items);
	pair_map_deinit(&trend->track_ids);
	*trend = (struct trend){ 0 };
}

uint32_t trend_track(struct trend *trend, uint32_t row, uint64_t size, bool mapped)
{
	uint64_t key = size << 1 | mapped;
	bool by_row = !key && row != ROW_OF_OLDER;
	ARRAY_EXTEND(&trend->track_of_row, by_row ? (size_t)row + 1 : 0);
	uint32_t id = by_row ? trend->track_of_row.items[row] : pair_map_get(&trend->track_ids, key, row);
	if (!id) {
		packed_array_set(&trend->sizes, trend->tracks.count, (int64_t)size);
		*ARRAY_APPEND(&trend->tracks) = (struct track){ .row = row, .mapped = mapped };
		id = trend->tracks.count;
		if (by_row)
			trend->track_of_row.items[row] = id;
		else
			pair_map_set(&trend->track_ids, key, row, id);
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

static void add_to_open(struct trend *trend, uint32_t index, int64_t amount)
{
	struct track *track = &trend->tracks.items[index];
	if (!track->is_open)
		*ARRAY_APPEND(&trend->open) = index;
	track->is_open = true;
	packed_array_add(&trend->open_amounts, index, amount);
}

static void close_point(struct trend *trend, struct trend_point point)
{
	for (size_t i = 0; i < trend->open.count; i++) {
		uint32_t track = trend->open.items[i];
		int64_t amount = packed_array_take(&trend->open_amounts, track);
		if (amount)
			*ARRAY_APPEND(&trend->changes) = (struct trend_change){ amount, track };
		trend->tracks.items[track].is_open = false;
	}
	trend->open.count = 0;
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
		for (; change < point.changes_end; change++)
			add_to_open(trend, trend->changes.items[change].track, trend->changes.items[change].amount);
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
	struct trend_point sample = { ms, trend->allocations, trend->frees, trend->sample.changing_calls, 0 };
	bool changed = false;
	for (size_t i = 0; i < trend->recent.count && !changed; i++)
		changed = packed_array_get(&trend->recent_amounts, trend->recent.items[i]) != 0;
	sample.changing_calls += changed ? calls_between(&trend->sample, &sample) : 0;
	size_t count = trend->points.count;
	if (trend->has_open_sample && weight_between(&trend->points.items[count - 1], &sample) > trend->least_weight)
		close_sample(trend);
	for (size_t i = 0; i < trend->recent.count; i++) {
		uint32_t track = trend->recent.items[i];
		add_to_open(trend, track, packed_array_take(&trend->recent_amounts, track));
		trend->tracks.items[track].is_recent = false;
	}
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
