/* Keeps a profile up to date with a run of several files. Its peak depends on all of them at once, so each reading is a
 * whole report. Of a rotated folder, that is of the newest files only. */
#pragma once

#include "analyze/load/load_options.h"

/* Set the first two fields and zero the rest. */
struct run_follower {
	bool is_folder, has_children;
	uint64_t since_unix_ms;   /* Parts that ended before this are not read. */
	uint64_t next_reading_ms; /* On the monotonic clock. */
	uint64_t read_bytes;
	int failures; /* In a row. */
	size_t running_count;
	bool has_writer, has_ended;
};

/* It reads only so often that this takes a small share of the time. Rows and sites keep their indices. */
bool run_follower_poll(struct run_follower *follower, struct profile *profile, const char *path,
		       const struct load_options *options, bool *changed, struct error *err);

bool input_has_ended(const struct input *input);
