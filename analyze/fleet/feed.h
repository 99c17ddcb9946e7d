/* Follows the recordings in a folder, or a file and its children, as they appear and grow. It hands on each allocation
 * once, and says what is live. Only the files of running processes stay in memory. Not thread-safe. */
#pragma once

#include "analyze/fleet/followed_file.h"
#include "analyze/pprof/encoder.h"

/* A set of hashes that keeps only those met in the last two listings, so that it shrinks with the folder. It takes two,
 * because a listing can miss a file that is being renamed. */
struct recent_set {
	struct pair_map latest, earlier[2];
};

/* A file of the latest listing. */
struct known_file {
	uint64_t signature;
	uint64_t recording;   /* 0 if it is to be opened again. */
	uint64_t retry_at_ms; /* When, if it could not be read. */
};

/* Ready when zeroed and given its path. */
struct feed {
	const char *path;
	uint64_t run_id; /* Unless 0, other runs are passed over. */
	struct labeller labeller;
	bool may_be_absent;
	bool skips_old_parts; /* In the first reading, whose allocations are then incomplete. */

	struct samples allocated; /* Since the caller last emptied it. */
	bool has_merged_stacks;

	ARRAY(struct followed_file *) files;
	struct followed_file *last_ended; /* One of them, or NULL. */
	struct recent_set recordings;     /* Each that has been counted, by its head. */
	struct recent_set complaints;
	struct pair_map of_signature; /* From a file's signature to a position in `known`, plus 1. */
	ARRAY(struct known_file) known;
	uint64_t settled_signature; /* Of a folder in which there was nothing to look at again, or 0. */
	bool has_read, is_folder, awaits_file;
};

void feed_deinit(struct feed *feed);

/* Reads the files that are new. Only the first call can fail; later faults are warnings. */
bool feed_discover(struct feed *feed, struct error *err);

/* Reads what has been appended to the others. */
void feed_refresh(struct feed *feed);

/* Whether any process is running; and whether none has been for a while, so that no child is likely to turn up. */
bool feed_is_running(const struct feed *feed);
bool feed_has_ended(const struct feed *feed);

/* Adds what is live in the running processes. If there are none and `at_end` is set, it adds what was live when the
 * last one ended. The head's comments are valid until the next reading. */
void feed_add_live(struct feed *feed, bool at_end, struct samples *live, struct pprof_head *head);

/* The name of the run's first program that is still running, or else of the last; or "". */
const char *feed_program(const struct feed *feed);
