#include "analyze/profile/fragmentation.h"

#include <stdlib.h>

#include "common/base/macros.h"

/* Less is not worth a user's attention. It must last, since an allocator may take a moment to give memory back. */
enum { NOTABLE_FREED_BYTES = 32 << 20, NOTABLE_SHARE = 3, LASTING_MS = 100, LASTING_SHARE = 10 };

/* The heap's pages that no block needs are freed memory if the program once had that much more live. In glibc's arenas
 * they are so in any case, as when freed holes are too small to be used again. After an attach, though, a runtime's
 * own heap can pass for an arena. */
static int64_t freed_by_split(const struct timeline_point *point, struct fragmentation_clues clues)
{
	const struct resident_split *split = &point->split;
	int64_t in_use = split->needed + split->older;
	int64_t by_peak = MIN(split->parts[RESIDENT_HEAP] - in_use, split->highest_live - split->live);
	int64_t by_arenas = clues.attached ? 0 : MIN(split->arenas - in_use, clues.freed_bytes);
	/* Since the split, memory may have gone back to the kernel, or into use again. */
	return MAX(by_peak, by_arenas) - MAX(split->resident - point->resident, 0) - MAX(point->live - split->live, 0);
}

/* For recordings without splits, where only the course of the totals can tell. */
struct course {
	const struct timeline_point *fullest; /* The point with the most live bytes so far. */
	int64_t lowest_resident;              /* Since that point. */
	bool was_touched;                     /* The resident size rose with the heap on the way to it. */
};

static bool rose_with_heap(const struct timeline_point *first, const struct timeline_point *fullest)
{
	const struct timeline_point *start = fullest;
	while (start > first && (start == fullest || start->live > fullest->highest / 2))
		start--;
	return fullest->resident - start->resident >= (fullest->highest - start->live) / 2;
}

/* The resident size rose with the heap, and did not fall with it. */
static int64_t freed_by_course(struct course *course, const struct timeline_point *first,
			       const struct timeline_point *point)
{
	if (point->highest > course->fullest->highest)
		*course = (struct course){ point, point->resident, rose_with_heap(first, point) };
	course->lowest_resident = MIN(course->lowest_resident, point->resident);
	if (!course->was_touched)
		return 0;
	return MIN(course->fullest->highest - point->live - (course->fullest->resident - course->lowest_resident),
		   point->resident - point->resident_files - point->resident_profiler - point->live - point->mapped);
}

/* A split may come well after the sizes have come to rest. Returns the point at which they did. */
static size_t start_of_rest(const struct timeline_point *points, size_t at, int64_t freed)
{
	size_t start = at;
	while (start && llabs(points[start - 1].resident - points[at].resident) < freed / 4 &&
	       points[start - 1].highest - points[at].live < freed / 4)
		start--;
	return start;
}

/* What a program frees on its way out is of no use to give back. The way out begins where the
 * heap last came to rest, or the resident size last grew. Returns the number of points up to there. */
static size_t points_before_teardown(const struct timeline_point *points, size_t count, uint64_t lasting_ms)
{
	/* With next to nothing left, a program may still wait a moment for its threads, its children or the disk. */
	enum { NOTABLE_CHANGE = 8, EMPTY_SHARE = 100, LAST_WAIT_MS = 400 };
	/* A fall that takes most of a long run is the program's work. */
	enum { BRIEF_MS = 1500 };
	const struct timeline_point *end = &points[count - 1], *top = end;
	uint64_t longest_ms = MAX((end->ms - points[0].ms) / 2, BRIEF_MS);
	int64_t highest = 0;
	for (size_t i = 0; i < count; i++)
		highest = MAX(highest, points[i].highest);
	for (size_t i = count - 1; i-- > 0 && end->ms - points[i].ms <= longest_ms;) {
		const struct timeline_point *point = &points[i];
		if (end->resident - point->resident > end->resident / NOTABLE_CHANGE)
			break;
		if (point->live - top->live > top->live / NOTABLE_CHANGE)
			top = point;
		if (top->ms - point->ms >= MAX(lasting_ms, top->live < highest / EMPTY_SHARE ? LAST_WAIT_MS : 0))
			break;
	}
	return (size_t)(top - points) + 1;
}

bool fragmentation_find(const struct timeline *timeline, struct fragmentation_clues clues, struct fragmentation *worst)
{
	const struct timeline_point *points = timeline->points.items;
	size_t count = timeline->points.count;
	uint64_t lasting_ms = count ? MAX((points[count - 1].ms - points[0].ms) / LASTING_SHARE, LASTING_MS) : 0;
	if (count && clues.ends_with_exit)
		count = points_before_teardown(points, count, lasting_ms);
	struct course course = { .fullest = points };
	*worst = (struct fragmentation){ 0 };
	for (size_t i = 0, first = 0; i < count; i++) {
		const struct timeline_point *point = &points[i];
		int64_t freed =
			point->split.resident ? freed_by_split(point, clues) : freed_by_course(&course, points, point);
		if (freed < NOTABLE_FREED_BYTES || freed < point->resident / NOTABLE_SHARE) {
			first = i + 1;
			continue;
		}
		if (first == i)
			first = start_of_rest(points, i, freed);
		if (point->ms - points[first].ms >= lasting_ms && freed > worst->freed)
			*worst = (struct fragmentation){ point->ms, point->resident, point->live, freed,
							 point->split.resident && !point->split.arenas };
	}
	return worst->freed != 0;
}
