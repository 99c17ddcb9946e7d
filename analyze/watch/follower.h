/* Keeps a profile up to date with a growing recording or run, and measures what changed at the last reading. */
#pragma once

#include <sys/types.h>

#include "analyze/load/loader.h"
#include "analyze/watch/run_follower.h"

struct site_pace {
	int64_t allocations, live_bytes; /* At the last reading. */
	int64_t allocations_per_second, bytes_per_second;
};

/* Set the first four fields and zero the rest. It must not move while in use. */
struct follower {
	const char *path;
	bool children;
	enum grouping grouping;
	const struct load_options *options;

	struct profile profile;
	struct loader *loader; /* Of a single file. */
	bool follows_run;
	struct run_follower run;
	ARRAY(struct site_pace) paces; /* By site. */
	struct site_pace total_pace;
	uint64_t started_unix_ms, recorded_ms;

	/* What tells the same file, grown, from a new recording under its name. */
	ino_t inode;
	off_t file_bytes;
	uint64_t tail;

	uint64_t news_at_ms; /* On the monotonic clock. */
};

void follower_deinit(struct follower *follower);

/* Reads what was appended. A file that was replaced or truncated is read from its start. */
bool follower_poll(struct follower *follower, bool *changed, struct error *err);

/* The same, without the pause that follows the reading of a run. */
bool follower_poll_now(struct follower *follower, bool *changed, struct error *err);

/* How long the file has not grown. */
uint64_t follower_silence_ms(const struct follower *follower);

/* The recording, or the run as a whole. */
const struct input *follower_input(const struct follower *follower);

bool follower_has_ended(const struct follower *follower);
