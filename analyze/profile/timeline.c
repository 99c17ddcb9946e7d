#include "analyze/profile/timeline.h"

#include <stdlib.h>

#include "common/base/macros.h"

void timeline_deinit(struct timeline *timeline)
{
	free(timeline->points.items);
	free(timeline->marks.items);
	*timeline = (struct timeline){ 0 };
}

/* The first point never merges, so the timeline keeps its start. */
static void place(struct timeline *timeline, struct timeline_point point)
{
	size_t count = timeline->points.count;
	if (count > 1 && timeline->points.items[count - 1].ms / timeline->step_ms == point.ms / timeline->step_ms) {
		point.highest = MAX(point.highest, timeline->points.items[count - 1].highest);
		timeline->points.count--;
	}
	*ARRAY_APPEND(&timeline->points) = point;
}

void timeline_add(struct timeline *timeline, const struct timeline_point *point)
{
	timeline->step_ms = MAX(timeline->step_ms, 1);
	place(timeline, *point);
	if (timeline->points.count > TIMELINE_POINT_LIMIT)
		timeline_thin_out(timeline, TIMELINE_POINT_LIMIT);
}

void timeline_thin_out(struct timeline *timeline, size_t point_limit)
{
	while (timeline->points.count > point_limit) {
		size_t count = timeline->points.count;
		timeline->step_ms *= 2;
		timeline->points.count = 0;
		for (size_t i = 0; i < count; i++)
			place(timeline, timeline->points.items[i]);
	}
}

void timeline_copy(struct timeline *copy, const struct timeline *timeline)
{
	*copy = (struct timeline){ .step_ms = timeline->step_ms, .unlisted_marks = timeline->unlisted_marks };
	for (size_t i = 0; i < timeline->points.count; i++)
		*ARRAY_APPEND(&copy->points) = timeline->points.items[i];
	for (size_t i = 0; i < timeline->marks.count; i++)
		*ARRAY_APPEND(&copy->marks) = timeline->marks.items[i];
}
