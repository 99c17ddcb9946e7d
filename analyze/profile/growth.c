#include "analyze/profile/growth.h"

#include <math.h>

#include "common/base/cleanup.h"

enum { SHORTEST_SPAN_MS = 400, FEWEST_POINTS = 5, SMALLEST_GROWTH_BYTES = 256 };

/* A site's live bytes are judged at evenly spaced times, which form parts of the span. */
enum { PARTS = 6, STEPS_PER_PART = 8, STEPS = PARTS * STEPS_PER_PART };

struct span {
	const struct history *history;
	size_t count; /* Of the points in it. */
	uint64_t ms;
	size_t point_at[STEPS + 1];
};

/* Leaves out the exit, and a teardown in the last quarter of the run. */
static size_t points_before_teardown(const struct history *history)
{
	const struct history_point *points = history->points.items;
	size_t count = history->points.count, highest = count - 1;
	uint64_t end_ms = points[count - 1].ms, last_quarter_ms = end_ms - (end_ms - points[0].ms) / 4;
	int64_t live = 0, highest_live = 0;
	for (size_t i = 0; i < count; i++) {
		for (size_t change = 0; change < points[i].change_count; change++)
			live += history->changes.items[points[i].first_change + change].bytes;
		if (points[i].ms >= last_quarter_ms && live >= highest_live) {
			highest_live = live;
			highest = i;
		}
	}
	while (count > 1 && points[count - 1].ms == end_ms)
		count--;
	return live < highest_live - highest_live / 4 ? MIN(highest + 1, count) : count;
}

static bool choose_span(struct span *span, bool ends_with_exit)
{
	const struct history_point *points = span->history->points.items;
	span->count = ends_with_exit ? points_before_teardown(span->history) : span->history->points.count;
	span->ms = points[span->count - 1].ms - points[0].ms;
	for (size_t step = 0, point = 0; step <= STEPS; step++) {
		while (point + 1 < span->count && points[point + 1].ms <= points[0].ms + span->ms * step / STEPS)
			point++;
		span->point_at[step] = point;
	}
	return span->count >= FEWEST_POINTS && span->ms >= SHORTEST_SPAN_MS;
}

static int64_t floor_of_part(const struct span *span, const int64_t *live, int part)
{
	int64_t lowest = INT64_MAX;
	for (int step = part * STEPS_PER_PART; step < (part + 1) * STEPS_PER_PART; step++)
		lowest = MIN(lowest, live[span->point_at[step]]);
	return lowest;
}

static int64_t deepest_fall(const struct span *span, const int64_t *live)
{
	int64_t highest = 0, fall = 0;
	for (size_t point = span->point_at[STEPS / 2]; point < span->count; point++) {
		highest = MAX(highest, live[point]);
		fall = MAX(fall, highest - live[point]);
	}
	return fall;
}

/* Floors see through a garbage collector's sawtooth. They must rise to the end, at a pace that is not fading, and by
 * more than chance would give a site that swings this much. */
static bool rises_steadily(const struct span *span, const int64_t *live)
{
	int64_t floors[PARTS];
	for (int part = 0; part < PARTS; part++)
		floors[part] = floor_of_part(span, live, part);
	int64_t grown = floors[5] - floors[2], pace = grown / 3, fall = deepest_fall(span, live);
	int64_t in_last_part = live[span->count - 1] + fall - floors[5];
	return floors[3] >= floors[2] && floors[4] > floors[3] && floors[5] - floors[4] > pace / 3 &&
	       in_last_part > pace / 3 && grown > fall;
}

/* An array that doubles rises ever more seldom, but by half again or more each time that the run doubles. */
static bool rises_by_doubling(const struct span *span, const int64_t *live)
{
	int rises = 0;
	for (size_t point = span->point_at[STEPS / 2] + 1; point < span->count; point++)
		rises += live[point] > live[point - 1];
	for (int step = STEPS; step > STEPS / 8; step /= 2) {
		int64_t earlier = live[span->point_at[step / 2]];
		if (earlier <= 0 || live[span->point_at[step]] < earlier + earlier * 2 / 5)
			return false;
	}
	return rises <= 2 && deepest_fall(span, live) == 0;
}

/* The least-squares slope from the point `first` on. */
static double bytes_per_ms(const struct span *span, const int64_t *live, size_t first)
{
	const struct history_point *points = span->history->points.items;
	double count = span->count - first, sum_ms = 0, sum_bytes = 0, sum_squares = 0, sum_products = 0;
	for (size_t point = first; point < span->count; point++) {
		double ms = points[point].ms - points[first].ms, bytes = live[point] - live[first];
		sum_ms += ms;
		sum_bytes += bytes;
		sum_squares += ms * ms;
		sum_products += ms * bytes;
	}
	double spread = count * sum_squares - sum_ms * sum_ms;
	return spread > 0 ? (count * sum_products - sum_ms * sum_bytes) / spread : 0;
}

static void judge(const struct span *span, const int64_t *live, struct site *site)
{
	bool steady = rises_steadily(span, live);
	if (!steady && !rises_by_doubling(span, live))
		return;
	size_t half = span->point_at[STEPS / 2];
	double rate = 1000 * bytes_per_ms(span, live, steady ? half : 0);
	if (rate <= 0)
		return;
	site->growth_bytes_per_second += llround(fmin(fmax(rate, 1), 0x1p60));
	site->grown_bytes += live[span->count - 1] - live[half];
}

/* Adds a point's changes to `live_by_site`. */
static void apply_to_sites(const struct profile *profile, const struct history *history, size_t point,
			   int64_t *live_by_site)
{
	const struct history_point *at = &history->points.items[point];
	for (size_t i = at->first_change; i < at->first_change + at->change_count; i++) {
		const struct row *row = &profile->rows.items[history->changes.items[i].row];
		if (!row->hidden && !row->suppressed)
			live_by_site[row->site] += history->changes.items[i].bytes;
	}
}

static void credit_rows(struct profile *profile, const struct span *span)
{
	const struct history_point *first = &span->history->points.items[span->point_at[STEPS / 2]];
	const struct history_point *last = &span->history->points.items[span->count - 1];
	for (size_t i = first->first_change + first->change_count; i < last->first_change + last->change_count; i++) {
		struct row *row = &profile->rows.items[span->history->changes.items[i].row];
		if (!row->hidden && !row->suppressed)
			row->grown_bytes += span->history->changes.items[i].bytes;
	}
}

void growth_find(struct profile *profile, const struct history *history, bool ends_with_exit)
{
	struct span span = { .history = history };
	if (!choose_span(&span, ends_with_exit))
		return;
	credit_rows(profile, &span);

	/* Only the sites that gained in the second half get a series. */
	AUTO_FREE int64_t *gained = must_calloc(profile->sites.count, sizeof *gained);
	for (size_t point = span.point_at[STEPS / 2] + 1; point < span.count; point++)
		apply_to_sites(profile, history, point, gained);
	ARRAY(uint32_t) candidates = { 0 };
	for (size_t site = 0; site < profile->sites.count; site++)
		if (gained[site] >= SMALLEST_GROWTH_BYTES)
			*ARRAY_APPEND(&candidates) = site;

	enum { BATCH = 1 << 14 };
	AUTO_FREE int64_t *series = must_calloc(MIN(candidates.count, BATCH) * span.count, sizeof *series);
	for (size_t first = 0; first < candidates.count; first += BATCH) {
		size_t count = MIN(candidates.count - first, BATCH);
		AUTO_FREE int64_t *live = must_calloc(profile->sites.count, sizeof *live);
		for (size_t point = 0; point < span.count; point++) {
			apply_to_sites(profile, history, point, live);
			for (size_t i = 0; i < count; i++)
				series[i * span.count + point] = live[candidates.items[first + i]];
		}
		for (size_t i = 0; i < count; i++)
			judge(&span, &series[i * span.count], &profile->sites.items[candidates.items[first + i]]);
	}
	free(candidates.items);
}
