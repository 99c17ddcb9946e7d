/* Which part of a recording is to be loaded, and in how much detail. */
#pragma once

#include <stdint.h>

#include "analyze/profile/profile.h"
#include "analyze/profile/suppressions.h"
#include "analyze/profile/thread_choice.h"

/* One end of a window. */
struct moment {
	enum { MOMENT_NONE, MOMENT_TIME, MOMENT_MARK, MOMENT_CLOCK } type; /* Only runs_load() takes the last. */
	uint64_t ms;
	const char *mark; /* Or the clock time, as it was written. */
};

/* All zero is the whole recording. What it points to must outlive the loader. */
struct load_options {
	struct moment from, to;
	bool is_moment;              /* `to` is a moment to look at: only the processes that ran then count. */
	bool window_may_miss;        /* A recording that lacks an end of the window gets a note, not an error. */
	const char *filter_function; /* Keep only stacks with a function whose name contains this. */
	uint64_t pid;                /* For runs_load(): only this process, unless it is 0. */
	const char *program;         /* Likewise. */
	enum split split;
	const frame_rule_list *rules; /* These must outlive the profile too. */
	const struct suppressions *suppressions;
	struct thread_choice *slice_threads; /* Needed with `slices`. Loading adds to it. */
	bool no_embedded_suppressions;
	bool no_index;
	bool no_timeline;  /* Leave `timeline` without its points, which take up to a megabyte. */
	bool only_running; /* What a process left behind at its end does not count as leaked or mapped. */
	bool details;      /* Each site's own peak, which takes reading every event. */
	bool fine_history; /* Fill `history`, for a drawing. That takes looking inside slow chunks. */
	bool slices;       /* Fill `slices`, for the page. That takes reading most events. */
	bool lifetimes;    /* Fill the sites' `lifetimes`. */
	bool sizes;        /* Fill `sizes`. */
	bool thread_rows;  /* Fill `thread_rows`. */
	bool progress;     /* A bar on standard error during a long read. */
};
