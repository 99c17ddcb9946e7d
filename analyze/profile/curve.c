#include "analyze/profile/curve.h"

#include <math.h>

enum { SHORTEST_MS = 400, FEWEST_POINTS = 5, FEWEST_STAIRS = 4, FEWEST_TROUGHS = 6 };

/* A curve that stays level for this long has paused. */
enum { PAUSE_MS = 200 };

/* A stretch is judged by the lowest value in each of its parts. */
enum { PARTS = 6 };

/* An array that grows by half again counts as doubling too. */
static const double LEAST_DOUBLING = 1.4;

/* With exactly a half, a doubling at either end of a span could fall just outside it. */
static const double UNDER_HALF = 0.475;

/* A curve, with what all the rules need to know of it. */
struct shape {
	const struct trend_point *points;
	const int64_t *live;
	size_t count;
	int64_t least_bytes, sample_bytes;
	int64_t lasting[TREND_POINT_LIMIT]; /* The bytes that are never given back: the lowest value from here on. */
	double ms[TREND_POINT_LIMIT];       /* The clock that it is judged by, which may leave idle time out. */
};

bool curve_is_long_enough(const struct trend_point *points, size_t count)
{
	return count >= FEWEST_POINTS && points[count - 1].ms - points[0].ms >= SHORTEST_MS;
}

static double ms_between(const struct shape *shape, size_t first, size_t last)
{
	return shape->points[last].ms - shape->points[first].ms;
}

/* Frees measure work best: a cache that has filled ends the allocations that were kept, while the requests go on. */
static double work_between(const struct shape *shape, size_t first, size_t last)
{
	enum { ALLOCATIONS_PER_FREE = 64 };
	const struct trend_point *from = &shape->points[first], *to = &shape->points[last];
	return (double)(to->frees - from->frees) + (double)(to->allocations - from->allocations) / ALLOCATIONS_PER_FREE;
}

static bool rises_at(const struct shape *shape, size_t point)
{
	return shape->lasting[point] > shape->lasting[point - 1];
}

static double value_at(const struct shape *shape, size_t first, size_t last, double ms)
{
	size_t point = first;
	while (point < last && shape->ms[point + 1] <= ms)
		point++;
	if (point == last)
		return shape->live[last];
	double share = (ms - shape->ms[point]) / (shape->ms[point + 1] - shape->ms[point]);
	return shape->live[point] + share * (shape->live[point + 1] - shape->live[point]);
}

static double ms_at_share(const struct shape *shape, size_t first, size_t last, double share)
{
	return shape->ms[first] + (shape->ms[last] - shape->ms[first]) * share;
}

static size_t point_at_share(const struct shape *shape, size_t first, size_t last, double share)
{
	size_t point = first;
	while (point < last && shape->ms[point + 1] <= ms_at_share(shape, first, last, share))
		point++;
	return point;
}

static double floor_of_part(const struct shape *shape, size_t first, size_t last, int part)
{
	double from_ms = ms_at_share(shape, first, last, (double)part / PARTS);
	double to_ms = ms_at_share(shape, first, last, (part + 1.0) / PARTS);
	double lowest = value_at(shape, first, last, from_ms);
	for (size_t point = first; point <= last && shape->ms[point] <= to_ms; point++)
		if (shape->ms[point] > from_ms)
			lowest = fmin(lowest, shape->live[point]);
	return lowest;
}

static int64_t deepest_fall(const struct shape *shape, size_t first, size_t last)
{
	int64_t highest = shape->live[first], fall = 0;
	for (size_t point = first; point <= last; point++) {
		highest = MAX(highest, shape->live[point]);
		fall = MAX(fall, highest - shape->live[point]);
	}
	/* Samples that come and go make a level site wander by the square root of their number. */
	if (shape->sample_bytes && fall > 2 * shape->sample_bytes)
		return MAX(fall, (int64_t)(3 * sqrt(fmax(highest, 0) * shape->sample_bytes)));
	return fall;
}

/* A cache that fills at random gains less in each part than in the one before. */
static bool is_fading(const struct shape *shape, size_t first, size_t last)
{
	double gains[PARTS] = { 0 };
	for (int part = 2; part < PARTS; part++)
		gains[part] = floor_of_part(shape, first, last, part) - floor_of_part(shape, first, last, part - 1);
	if (gains[2] > 2 * gains[3] && gains[3] > 1.25 * gains[5])
		return true;
	return gains[2] > gains[3] && gains[3] > gains[4] && gains[4] > gains[5] && gains[5] < gains[2] / 2 &&
	       gains[5] < gains[3] * 0.7;
}

/* Floors see through a garbage collector's sawtooth. They must rise to the end, at a pace that is not fading, and by
 * more than chance would give a site that swings this much. */
static bool rises_steadily(const struct shape *shape, size_t first, size_t last)
{
	if (last + 1 - first < FEWEST_POINTS || shape->ms[last] - shape->ms[first] < SHORTEST_MS)
		return false;
	double floors[PARTS];
	for (int part = 0; part < PARTS; part++)
		floors[part] = floor_of_part(shape, first, last, part);
	double grown = floors[5] - floors[2], pace = grown / 3;
	double fall = deepest_fall(shape, point_at_share(shape, first, last, 1.0 / 3), shape->count - 1);
	/* Without a late fall, the late floors may only be the side of a saw's last tooth. */
	if (grown <= 2 * fall && deepest_fall(shape, point_at_share(shape, first, last, 2.0 / 3), last) < fall / 4)
		return false;
	/* A cache that has just filled drifts a little as its entries change. */
	if (grown <= 3 * fall && grown < (floors[2] - floors[0]) / 5)
		return false;
	double in_last_part = shape->live[last] + fall - floors[5];
	return floors[3] >= floors[2] && floors[4] - floors[3] > pace / 10 && floors[5] - floors[4] > pace / 3 &&
	       in_last_part > pace / 3 && grown > fall && grown >= shape->least_bytes && !is_fading(shape, first, last);
}

/* An array that doubles rises ever more seldom, but by half again or more each time that the run doubles. */
static bool rises_by_doubling(const struct shape *shape, size_t first, size_t last)
{
	size_t middle = point_at_share(shape, first, last, UNDER_HALF);
	int rises = 0;
	for (size_t point = middle + 1; point <= last; point++)
		rises += shape->live[point] > shape->live[point - 1];
	double later = shape->live[last];
	for (int halvings = 1; halvings <= 3; halvings++) {
		double earlier =
			value_at(shape, first, last, ms_at_share(shape, first, last, pow(UNDER_HALF, halvings)));
		if (earlier <= 0 || later < earlier * LEAST_DOUBLING)
			return false;
		later = earlier;
	}
	return rises <= 2 && shape->live[last] - shape->live[middle] >= shape->least_bytes &&
	       deepest_fall(shape, middle, shape->count - 1) == 0;
}

/* The pace of the floors over the second half. */
static double late_bytes_per_ms(const struct shape *shape, size_t first, size_t last)
{
	double grown = floor_of_part(shape, first, last, PARTS - 1) - floor_of_part(shape, first, last, PARTS / 2 - 1);
	return grown / fmax((shape->ms[last] - shape->ms[first]) / 2, 1);
}

static double mean_bytes_per_ms(const struct shape *shape, size_t first, size_t last)
{
	return (shape->lasting[last] - shape->lasting[first]) / fmax(ms_between(shape, first, last), 1);
}

/* The point at which a level run that starts at `point` ends. */
static size_t end_of_level(const struct shape *shape, size_t point, size_t last)
{
	while (point < last && !rises_at(shape, point + 1))
		point++;
	return point;
}

/* The spells in which a stretch rises, and the pauses between them. */
struct stairs {
	size_t count;
	size_t first[TREND_POINT_LIMIT], last[TREND_POINT_LIMIT];
};

static void find_stairs(const struct shape *shape, size_t first, size_t last, struct stairs *stairs)
{
	stairs->count = 0;
	for (size_t point = end_of_level(shape, first, last); point < last; point = end_of_level(shape, point, last)) {
		if (!stairs->count || ms_between(shape, stairs->last[stairs->count - 1], point) >= PAUSE_MS)
			stairs->first[stairs->count++] = point;
		stairs->last[stairs->count - 1] = ++point;
	}
}

static double pause_before(const struct shape *shape, const struct stairs *stairs, size_t stair)
{
	return ms_between(shape, stairs->last[stair - 1], stairs->first[stair]);
}

/* A level that swings may end a little higher by chance: in one small step, long after it was reached. */
static bool is_last_swing(const struct shape *shape, const struct stairs *stairs, size_t first, size_t stair)
{
	size_t start = stairs->first[first], level = stairs->last[stair - 1], end = shape->count - 1;
	int64_t gain = shape->lasting[end] - shape->lasting[level];
	return ms_between(shape, stairs->first[stair], stairs->last[stairs->count - 1]) < PAUSE_MS &&
	       pause_before(shape, stairs, stair) > ms_between(shape, start, level) &&
	       gain <= MIN(deepest_fall(shape, level, end), (shape->lasting[level] - shape->lasting[start]) / 10);
}

/* From the first lasting rise to the last. It leaves out a short load that stands apart at the start, and crumbs that
 * come long after the end. */
static bool find_stretch(const struct shape *shape, struct stretch *stretch)
{
	struct stairs stairs;
	find_stairs(shape, 0, shape->count - 1, &stairs);
	if (!stairs.count)
		return false;
	size_t first = 0, last = stairs.count - 1;
	double longest_later_pause_ms = 0, later_ms = 0;
	for (size_t stair = last; stair > 0 && !first; stair--) {
		double pause_ms = pause_before(shape, &stairs, stair);
		later_ms = ms_between(shape, stairs.first[stair], stairs.last[last]);
		if (pause_ms > 2 * longest_later_pause_ms &&
		    ms_between(shape, stairs.first[0], stairs.last[stair - 1]) < later_ms / 4)
			first = stair;
		longest_later_pause_ms = fmax(longest_later_pause_ms, pause_ms);
	}
	/* The first rise may be a start-up load that dwarfs the rest. */
	int64_t top = shape->lasting[shape->count - 1], crumbs = (top - shape->lasting[stairs.first[first] + 1]) / 50;
	for (; last > first; last--) {
		double earlier_ms = ms_between(shape, stairs.first[first], stairs.last[last - 1]);
		bool is_crumb = top - shape->lasting[stairs.first[last]] <= crumbs &&
				pause_before(shape, &stairs, last) > earlier_ms / 6;
		if (!is_crumb && !is_last_swing(shape, &stairs, first, last))
			break;
	}
	*stretch = (struct stretch){ .first = stairs.first[first], .last = stairs.last[last] };
	return true;
}

/* For how long the program did more than a third of the given work. */
static double busy_ms(const struct shape *shape, size_t first, size_t last, double work_per_ms)
{
	enum { SLOT_MS = 100 };
	double busy = 0;
	for (size_t point = first + 1; point <= last; point++) {
		double ms = ms_between(shape, first, point);
		if (ms < SLOT_MS)
			continue;
		busy += work_between(shape, first, point) > work_per_ms * ms / 3 ? ms : 0;
		first = point;
	}
	return busy;
}

/* A leak stops when the work stops. A cache stops when it is full, and the work goes on. */
static bool is_idle(const struct shape *shape, size_t first, size_t last, double work, double work_ms)
{
	double work_per_ms = work / fmax(work_ms, 1);
	return work_between(shape, first, last) <= work_per_ms * ms_between(shape, first, last) / 3 &&
	       busy_ms(shape, first, last, work_per_ms) <= work_ms / 6;
}

/* The same up to the end of the run, but for a last flurry, which is the program shutting down. */
static bool stays_idle(const struct shape *shape, size_t first, double work, double work_ms)
{
	enum { SHUTDOWN_MS = 1500 };
	size_t end = shape->count - 1, last = end;
	while (last > first && ms_between(shape, last, end) < SHUTDOWN_MS &&
	       ms_between(shape, first, last - 1) > ms_between(shape, first, end) / 2)
		last--;
	return is_idle(shape, first, last, work, work_ms);
}

/* Whether a rise that came to an end may have been the program's start-up. */
static bool is_start_up(const struct shape *shape, struct stretch stretch)
{
	enum { WAIT_MS = 250, LONG_MS = 1000, FULL_SPEED_CALLS_PER_MS = 20, SILENT_MS_PER_CALL = 500 };
	const struct trend_point *from = &shape->points[stretch.first], *to = &shape->points[stretch.last];
	size_t end = shape->count - 1;
	double ms = ms_between(shape, stretch.first, stretch.last), calls = to->allocations - from->allocations;
	double work_per_ms = work_between(shape, stretch.first, stretch.last) / fmax(ms, 1);
	if (ms_between(shape, 0, stretch.first) - busy_ms(shape, 0, stretch.first, work_per_ms) >= WAIT_MS)
		return false;
	if (ms < LONG_MS && ms < ms_between(shape, 0, end) / 3)
		return true;
	/* Loading runs at full speed and keeps much of what it allocates, and then the program gets to work. */
	double later_calls = shape->points[end].allocations - to->allocations;
	return calls > ms * FULL_SPEED_CALLS_PER_MS && (double)(to->frees - from->frees) < calls * 0.9 &&
	       later_calls * SILENT_MS_PER_CALL > ms_between(shape, stretch.last, end);
}

/* A cache fills when its load begins. What begins in the midst of an even load is something else. */
static bool begins_amid_load(const struct shape *shape, struct stretch stretch)
{
	enum { LONG_MS = 1000 };
	double ms = ms_between(shape, stretch.first, stretch.last), lead_ms = fmax(ms / 4, LONG_MS / 2.0);
	size_t before = stretch.first;
	while (before > 0 && ms_between(shape, before, stretch.first) < lead_ms)
		before--;
	if (ms < LONG_MS || ms_between(shape, before, stretch.first) < lead_ms)
		return false;
	double during = work_between(shape, stretch.first, stretch.last) / ms;
	double earlier = work_between(shape, before, stretch.first) / ms_between(shape, before, stretch.first);
	return earlier > during / 2 && earlier < during * 2 &&
	       busy_ms(shape, before, stretch.first, during) > lead_ms * 0.7;
}

/* Stairs that keep coming, no smaller and no rarer than before. */
static bool rises_in_stairs(const struct shape *shape, const struct stairs *stairs)
{
	if (stairs->count < FEWEST_STAIRS)
		return false;
	size_t last = stairs->count - 1, middle = stairs->count / 2, notable = 0;
	int64_t grown = shape->lasting[stairs->last[last]] - shape->lasting[stairs->last[0]];
	/* After a long first rise that dwarfs them, they are the last few misses of a cache. */
	if (ms_between(shape, stairs->first[0], stairs->last[0]) > 2 * PAUSE_MS &&
	    shape->lasting[stairs->last[0]] - shape->lasting[stairs->first[0]] > 3 * grown)
		return false;
	for (size_t stair = 1; stair <= last; stair++) {
		if (pause_before(shape, stairs, stair) > ms_between(shape, stairs->first[0], stairs->last[last]) / 2)
			return false;
		int64_t height = shape->lasting[stairs->last[stair]] - shape->lasting[stairs->first[stair]];
		notable += height >= grown / (int64_t)last / 3;
	}
	return !is_fading(shape, stairs->first[0], stairs->last[last]) && notable >= FEWEST_STAIRS - 1 &&
	       grown >= 2 * MAX(shape->least_bytes, deepest_fall(shape, 0, shape->count - 1)) &&
	       mean_bytes_per_ms(shape, stairs->last[middle], stairs->last[last]) >
		       mean_bytes_per_ms(shape, stairs->last[0], stairs->last[middle]) / 2;
}

/* The pace of a saw's troughs, if nearly each is higher than the one before; or 0. Deep teeth do not hide that. */
static double rise_of_troughs(const struct shape *shape, size_t first, size_t last, int64_t fall)
{
	size_t troughs[TREND_POINT_LIMIT], count = 0, lasting = 0;
	int64_t highest = shape->live[first];
	for (size_t point = first + 1; point < last; point++) {
		highest = MAX(highest, shape->live[point]);
		if (highest - shape->live[point] > fall / 8 && shape->live[point + 1] >= shape->live[point]) {
			troughs[count++] = point;
			lasting += shape->live[point] == shape->lasting[point];
			highest = shape->live[point];
		}
	}
	if (count < FEWEST_TROUGHS || lasting < count * 2 / 3)
		return 0;
	size_t early = troughs[0], middle = troughs[count / 2], late = troughs[count - 1];
	double pace = mean_bytes_per_ms(shape, early, late);
	bool rises = shape->lasting[late] - shape->lasting[early] > MAX(fall, 2 * shape->least_bytes) &&
		     ms_between(shape, early, late) > ms_between(shape, first, last) / 2 &&
		     mean_bytes_per_ms(shape, middle, late) > pace / 2;
	return rises ? pace : 0;
}

/* Stops the clock in the pauses in which the program was idle. */
static void leave_out_idle_pauses(struct shape *shape, const struct stairs *stairs)
{
	double work = 0, work_ms = 0;
	for (size_t stair = 0; stair < stairs->count; stair++) {
		work += work_between(shape, stairs->first[stair], stairs->last[stair]);
		work_ms += ms_between(shape, stairs->first[stair], stairs->last[stair]);
	}
	for (size_t stair = 1; stair < stairs->count; stair++) {
		size_t first = stairs->last[stair - 1], last = stairs->first[stair];
		if (!is_idle(shape, first, last, work, work_ms))
			continue;
		for (size_t point = first + 1; point < shape->count; point++)
			shape->ms[point] -= ms_between(shape, first, MIN(point, last));
	}
}

/* A first burst that the next one resembles is no start-up. One of quite another length does not, however high. */
static bool starts_with_start_up(const struct shape *shape, const struct stairs *stairs)
{
	if (stairs->count < 2)
		return false;
	struct stretch first = { .first = stairs->first[0], .last = stairs->last[0] };
	int64_t next_height = shape->lasting[stairs->last[1]] - shape->lasting[stairs->first[1]];
	double ms = ms_between(shape, first.first, first.last),
	       next_ms = ms_between(shape, stairs->first[1], stairs->last[1]);
	bool stands_out = fmax(ms, next_ms) > 2 * fmin(ms, next_ms) ||
			  shape->lasting[first.last] - shape->lasting[first.first] > 2 * next_height ||
			  mean_bytes_per_ms(shape, first.first, first.last) >
				  3 * mean_bytes_per_ms(shape, stairs->first[1], stairs->last[1]);
	return stands_out && is_start_up(shape, first);
}

/* Judges a stretch that begins late, has pauses or ends early. Returns its rate, or 0. It may find that the growth
 * begins later. */
static double judge_stretch(struct shape *shape, struct stretch *growth, bool includes_start_up)
{
	struct stretch stretch = *growth;
	size_t first = stretch.first, last = stretch.last, end = shape->count - 1;
	double ms = ms_between(shape, first, last), work = work_between(shape, first, last);
	double tail_ms = ms_between(shape, last, end);
	if (ms < SHORTEST_MS)
		return 0;
	/* A short rise in a long and busy run is a load. */
	if (ms < busy_ms(shape, 0, first, work / ms) / 10)
		return 0;
	bool goes_on = tail_ms <= ms / 10;
	bool ends_with_work =
		!goes_on && stays_idle(shape, last, work, ms) && !(includes_start_up && is_start_up(shape, stretch));
	/* The last tooth of a saw also rises and stays. */
	int64_t fall = deepest_fall(shape, 0, end);
	double trough_pace = goes_on || ends_with_work ? rise_of_troughs(shape, first, last, fall) : 0;
	if (trough_pace > 0 || shape->lasting[last] - shape->lasting[first] <= 2 * fall)
		return trough_pace;
	struct stairs stairs;
	find_stairs(shape, first, last, &stairs);
	if (rises_in_stairs(shape, &stairs) &&
	    (goes_on || ends_with_work || tail_ms <= 1.25 * ms / (double)(stairs.count - 1)))
		return mean_bytes_per_ms(shape, stairs.last[0], last);
	if (!goes_on && !ends_with_work && !begins_amid_load(shape, stretch))
		return 0;
	/* Work that ends early between two points would make their step look like a rise that fades. */
	size_t last_busy = ends_with_work && is_idle(shape, last - 1, last, work, ms) ? last - 1 : last;
	double steady_rate = rises_steadily(shape, first, last_busy) ? late_bytes_per_ms(shape, first, last_busy) : 0;
	/* What follows a start-up and a pause must show its growth alone. Were the pauses left out, the start-up would
	 * pass for the growth of a site that only stirs afterwards. */
	if (includes_start_up && starts_with_start_up(shape, &stairs)) {
		stretch.first = stairs.first[1];
		double later_rate = judge_stretch(shape, &stretch, false);
		*growth = later_rate > 0 ? stretch : *growth;
		return later_rate ?: steady_rate;
	}
	if (steady_rate > 0)
		return steady_rate;
	leave_out_idle_pauses(shape, &stairs);
	return rises_steadily(shape, first, last) ? mean_bytes_per_ms(shape, first, last) : 0;
}

/* Of all sites. */
static int64_t blocks_at(const struct shape *shape, size_t point)
{
	return (int64_t)(shape->points[point].allocations - shape->points[point].frees);
}

/* The table of a backlog doubles while the program's blocks pile up, and keeps its size when they have gone. */
static bool outlasts_backlog(const struct shape *shape, struct stretch stretch, size_t previous_doubling)
{
	int64_t gain = blocks_at(shape, stretch.last) - blocks_at(shape, previous_doubling);
	int64_t highest = blocks_at(shape, stretch.first);
	for (size_t point = stretch.first; point <= stretch.last; point++) {
		highest = MAX(highest, blocks_at(shape, point));
		/* Garbage that is collected now and then is no backlog. */
		if (highest - blocks_at(shape, point) >= gain / 4)
			return false;
	}
	return gain > (highest - blocks_at(shape, stretch.first)) / 4 &&
	       blocks_at(shape, shape->count - 1) < blocks_at(shape, previous_doubling);
}

/* Whether the stretch ends with two doublings that are no sign of more to come. */
static bool has_finished_doubling(const struct shape *shape, struct stretch stretch)
{
	size_t previous = stretch.last - 1;
	while (previous > stretch.first && !rises_at(shape, previous))
		previous--;
	return previous > stretch.first && shape->lasting[stretch.last] >= LEAST_DOUBLING * shape->lasting[previous] &&
	       shape->lasting[previous] >= LEAST_DOUBLING * shape->lasting[previous - 1] &&
	       outlasts_backlog(shape, stretch, previous);
}

/* The last doubling may come long before the load ends, so the stretch reaches as far as the work does. */
static bool doubles_until_idle(const struct shape *shape, struct stretch *stretch, bool includes_start_up)
{
	size_t first = stretch->first, last = stretch->last, end = shape->count - 1;
	double ms = ms_between(shape, first, last), work = work_between(shape, first, last);
	while (last < end && ms_between(shape, first, last) < 2 * ms && !stays_idle(shape, last, work, ms))
		last++;
	if (ms < SHORTEST_MS || last + 1 - first < FEWEST_POINTS || !stays_idle(shape, last, work, ms) ||
	    (includes_start_up && is_start_up(shape, *stretch)))
		return false;
	/* That test lets a sixth of the stretch's length be busy, which still belongs to the load. */
	while (last < end && busy_ms(shape, last, end, work / ms) > 0 && ms_between(shape, first, last) < 2 * ms)
		last++;
	if (!rises_by_doubling(shape, first, last))
		return false;
	stretch->last = last;
	return true;
}

/* What a site loads at once as the stretch begins is no part of its growth. */
static void skip_load(const struct shape *shape, struct stretch *stretch, double bytes_per_ms)
{
	double ms = ms_between(shape, stretch->first, stretch->last);
	for (size_t start = stretch->first, point = start + 1;
	     point < stretch->last && ms_between(shape, start, point) <= ms / 2; point++) {
		double expected = bytes_per_ms * (ms_between(shape, point - 1, point) + ms / 3);
		if (shape->lasting[point] - shape->lasting[point - 1] > expected)
			stretch->first = point;
	}
}

/* Nor is a start-up that is far steeper than what follows, and a good part of the whole rise. */
static void skip_start_up(const struct shape *shape, struct stretch *stretch, double bytes_per_ms)
{
	enum { STEEPER = 4 };
	struct stretch load = { .first = stretch->first, .last = stretch->first };
	double ms = ms_between(shape, stretch->first, stretch->last);
	for (size_t point = load.first + 1; point < stretch->last && ms_between(shape, load.first, point) < ms / 3;
	     point++)
		if (mean_bytes_per_ms(shape, load.last, point) > STEEPER * bytes_per_ms)
			load.last = point;
	if (shape->lasting[load.last] - shape->lasting[load.first] > bytes_per_ms * ms / 2 && is_start_up(shape, load))
		stretch->first = load.last;
}

/* An array that moves to a larger block holds the old one too while it copies. That is no swing of its size. The
 * site may have other blocks beside it. */
static void leave_out_copies(struct shape *shape, int64_t *live)
{
	live[0] = shape->live[0];
	for (size_t point = 1; point < shape->count; point++) {
		int64_t old = live[point - 1], stays = shape->lasting[point];
		if (shape->live[point] == shape->live[point - 1])
			live[point] = old;
		else if (old > 0 && shape->live[point] - stays <= old && stays >= LEAST_DOUBLING * old)
			live[point] = stays;
		else
			live[point] = shape->live[point];
	}
	shape->live = live;
}

bool curve_find_growth(const struct curve *curve, struct stretch *growth)
{
	struct shape shape = { curve->points, curve->live, curve->count, .least_bytes = curve->least_bytes,
			       .sample_bytes = curve->sample_bytes };
	size_t end = curve->count - 1;
	for (size_t point = curve->count; point-- > 0;) {
		shape.lasting[point] = MIN(curve->live[point], point < end ? shape.lasting[point + 1] : INT64_MAX);
		shape.ms[point] = ms_between(&shape, 0, point);
	}
	int64_t live[TREND_POINT_LIMIT];
	leave_out_copies(&shape, live);
	if (!find_stretch(&shape, growth) || has_finished_doubling(&shape, *growth))
		return false;
	double rate;
	if (rises_by_doubling(&shape, 0, end)) {
		growth->last = end;
		rate = mean_bytes_per_ms(&shape, growth->first, end);
	} else if (doubles_until_idle(&shape, growth, curve->includes_start_up)) {
		rate = mean_bytes_per_ms(&shape, growth->first, growth->last);
	} else {
		/* The whole run has the most teeth of a saw, and can show a rise that is small beside them. */
		double whole_rate = rises_steadily(&shape, 0, end) ? late_bytes_per_ms(&shape, 0, end) : 0;
		rate = judge_stretch(&shape, growth, curve->includes_start_up) ?: whole_rate;
		skip_load(&shape, growth, rate);
		if (curve->includes_start_up && rate > 0)
			skip_start_up(&shape, growth, rate);
	}
	growth->bytes_per_second = 1000 * rate;
	growth->lowest = growth->first;
	while (curve->live[growth->lowest] > shape.lasting[growth->first])
		growth->lowest++;
	growth->bytes = shape.live[growth->last] - shape.lasting[growth->first];
	return rate > 0;
}
