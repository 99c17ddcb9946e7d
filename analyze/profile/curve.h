/* Judges one curve of live bytes: whether it shows growth, and when. docs/growth.md gives the rules in words. */
#pragma once

#include "analyze/profile/trend.h"

struct curve {
	const struct trend_point *points;
	const int64_t *live;
	size_t count;           /* At most TREND_POINT_LIMIT. */
	int64_t least_bytes;    /* Less growth than this is noise. */
	int64_t sample_bytes;   /* 0 unless it was sampled. */
	bool includes_start_up; /* The first point is the start of the program. */
};

struct stretch {
	size_t first, last; /* Points. */
	double bytes_per_second;
	size_t lowest; /* The point at which only what stays of the first point's bytes is left. */
	int64_t bytes; /* The rise from there to the last. */
};

/* Whether there is enough of it to judge. */
bool curve_is_long_enough(const struct trend_point *points, size_t count);

bool curve_find_growth(const struct curve *curve, struct stretch *growth);
