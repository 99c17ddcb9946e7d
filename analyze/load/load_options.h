/* Which part of a recording is to be loaded, and in how much detail. */
#pragma once

#include <stdint.h>

#include "analyze/profile/profile.h"
#include "analyze/profile/suppressions.h"

/* One end of a window. */
struct moment {
	enum { MOMENT_NONE, MOMENT_TIME, MOMENT_MARK } type;
	uint64_t ms;
	const char *mark;
};

/* All zero is the whole recording. What it points to must outlive the loader. */
struct load_options {
	struct moment from, to;
	bool window_may_miss;         /* A recording that lacks an end of the window gets a note, not an error. */
	const char *filter_function;  /* Keep only stacks with a function whose name contains this. */
	const frame_rule_list *rules; /* These must outlive the profile too. */
	const struct suppressions *suppressions;
	bool no_embedded_suppressions;
	bool no_index;
	bool details;      /* Each site's own peak, which takes reading every event. */
	bool fine_history; /* Fill `history`, for a drawing. That takes looking inside slow chunks. */
	bool sizes;        /* Fill `sizes`. */
	bool thread_rows;  /* Fill `thread_rows`. */
	bool progress;     /* A bar on standard error during a long read. */
};
