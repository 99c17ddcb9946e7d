/* Keeps the totals of one process over time, in a few bytes for each change. Empty when zeroed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"

enum gauge { GAUGE_HEAP, GAUGE_MAPPED, GAUGE_COUNT };

/* One process's totals at a timestamp, in bytes. */
struct step {
	uint64_t ms;
	int64_t live[GAUGE_COUNT], high[GAUGE_COUNT]; /* The highest is since the previous step. */
	int64_t resident;
};

/* From one timestamp to the next. Several steps with one time are merged. */
struct stretch_of_steps {
	uint64_t start_ms;
	struct step last;
	bool empties; /* The process holds nothing after it. */
};

/* At the start when zeroed. */
struct step_cursor {
	size_t offset;
	struct stretch_of_steps stretch; /* The one that was read last. */
};

struct step_log {
	struct buffer bytes;
	size_t dropped_bytes;
	struct step_cursor oldest; /* Before the first stretch that is still kept. */
	struct stretch_of_steps written, open;
	bool is_open;
	uint64_t latest_ms;
};

void step_log_deinit(struct step_log *log);

/* These two return by how many bytes the log grew. A stretch in which nothing changed is left out. */
size_t step_log_add(struct step_log *log, const struct step *step);
size_t step_log_pause(struct step_log *log, bool empties);

/* Leaves the cursor as it is if there are no more. */
bool step_log_next(const struct step_log *log, struct step_cursor *cursor);

/* No stretch that is still to be written starts before this. */
static inline uint64_t step_log_known_until_ms(const struct step_log *log)
{
	return log->is_open ? log->open.start_ms : UINT64_MAX;
}

/* Drops the stretches that end before this time, and returns their bytes. */
size_t step_log_drop_before(struct step_log *log, uint64_t ms);
