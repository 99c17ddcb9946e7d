/* Totals over time. Neighbouring points merge as a run grows long, and the highest value between them survives. */
#pragma once

#include <stdint.h>

#include "analyze/profile/resident.h"
#include "common/base/memory.h"

enum { TIMELINE_POINT_LIMIT = 4096 };

/* All but the time are bytes. */
struct timeline_point {
	uint64_t ms;
	int64_t live;
	int64_t highest; /* Of the heap since the previous point, exact to the event. */
	int64_t mapped;
	int64_t resident;                          /* 0 before the first reading. */
	int64_t resident_files, resident_profiler; /* Parts of `resident`; 0 in KDE's files. */
	struct resident_split split;               /* The latest one. */
};

struct mark {
	uint64_t ms;
	const char *name;
};

struct timeline {
	ARRAY(struct timeline_point) points; /* In order of time. */
	ARRAY(struct mark) marks;
	size_t unlisted_marks; /* Those past the limit. */
	uint64_t step_ms;
};

void timeline_deinit(struct timeline *timeline);
void timeline_add(struct timeline *timeline, const struct timeline_point *point);
void timeline_thin_out(struct timeline *timeline, size_t point_limit);
void timeline_copy(struct timeline *copy, const struct timeline *timeline);
