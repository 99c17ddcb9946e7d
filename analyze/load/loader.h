/* Reads recordings into a profile. */
#pragma once

#include "analyze/profile/profile.h"
#include "analyze/profile/suppressions.h"
#include "common/base/error.h"

/* One end of a window. */
struct moment {
	enum { MOMENT_NONE, MOMENT_TIME, MOMENT_MARK } type;
	uint64_t ms;
	const char *mark;
};

/* All zero is the whole recording. What it points to must outlive the loader. */
struct load_options {
	struct moment from, to;
	bool window_may_miss;        /* A recording that lacks an end of the window gets a note, not an error. */
	const char *filter_function; /* Keep only stacks with a function whose name contains this. */
	const struct suppressions *suppressions;
	bool no_embedded_suppressions;
	bool no_index;
	bool details;      /* Each site's own peak, which takes reading every event. */
	bool fine_history; /* Look inside slow chunks for longer, for a drawing of the history. */
	bool sizes;        /* Fill `sizes`. */
	bool progress;     /* A bar on standard error during a long read. */
};

/* Adds one recording to the profile; "-" is standard input. Set the profile's grouping first. */
bool profile_load(struct profile *profile, const char *path, const struct load_options *options, struct error *err);

/* Follows a recording that is still being written. The profile must be empty, and outlive the loader. */
struct loader;

struct loader *loader_create(struct profile *profile, const char *path, const struct load_options *options,
			     struct error *err);
void loader_destroy(struct loader *loader);

/* Reads only what is new, then replaces the profile's figures. Rows and sites keep their indices. A file with nothing
 * in it yet gives a profile with one input and no costs. After a failure the loader can only be destroyed. */
bool loader_refresh(struct loader *loader, struct error *err);
