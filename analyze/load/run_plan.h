/* Chooses the files of a run that a window needs, and the window of each process. */
#pragma once

#include "analyze/load/run_clock.h"

/* One recording: a process, for as long as it ran one program. */
struct run_member {
	struct run_file *files; /* The chosen parts. The first and the last have heads; skip any that has none. */
	size_t file_count;
	struct load_options options;
	uint64_t next_run_ms;              /* When the folder's next run began, or UINT64_MAX. */
	bool lacks_next_part;              /* It has been begun, but has too little in it yet. */
	const struct run_file *later_part; /* The one after a moment that was asked about, or NULL. */
};

/* Recordings that lack their older parts, for a time for which others have theirs. */
struct late_recordings {
	size_t count;
	uint64_t all_present_ms; /* From when on that is no longer so. */
};

/* Empty when zeroed. */
struct run_plan {
	ARRAY(struct run_member) members; /* In the order in which their files were named. */
	struct late_recordings removed, unread;
};

void run_plan_deinit(struct run_plan *plan);

/* The options' moments are times on this clock, or marks. A file that has no head is left out with a warning, or is an
 * error if it has something else. */
bool run_plan_make(struct run_plan *plan, struct run_clock *clock, const struct load_options *options,
		   struct profile *profile, struct error *err);

/* Whether the file is of the process or program that the options ask for. */
bool run_file_is_chosen(struct run_file *file, const struct load_options *options);
