/* What a reader must be told about a run of several files. */
#pragma once

#include "analyze/load/run_plan.h"

/* Nothing is known of a process from `from_ms`, in or at the end of `part`, until its `next` part. */
void run_notes_add_gap(struct profile *profile, const struct run_clock *clock, const struct run_file *part,
		       const struct run_file *next, uint64_t from_ms);

/* A process's files stop before the moment that was asked about. That is worth saying unless it had ended. */
void run_notes_add_absence(struct profile *profile, const struct run_clock *clock, const struct run_member *member,
			   const struct input *input);

/* The run's inputs are the profile's from `first_input` on. */
void run_notes_add(struct profile *profile, const struct run_clock *clock, const struct run_plan *plan,
		   const struct input *run, size_t first_input);
