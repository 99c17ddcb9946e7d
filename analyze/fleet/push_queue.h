/* The profiles that wait for a server, oldest first, and the account of those that never reached it.
 * Empty when zeroed; not thread-safe. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/memory.h"

/* The stretch of time that one or more profiles cover, and what was allocated in it. */
struct push_interval {
	uint64_t from_unix_ms, until_unix_ms;
	int64_t allocations, allocated_bytes;
};

struct queued_profile {
	struct buffer body;
	struct push_interval interval;
	unsigned refusals;
};

struct push_queue {
	ARRAY(struct queued_profile) profiles;
	size_t bytes;
	/* What was dropped and has not been told yet. A long outage gets a line a minute, not one for each profile. */
	size_t dropped_count;
	struct push_interval dropped;
	struct error reason;
	uint64_t silent_until_ms;
};

/* Tells of what has been dropped. */
void push_queue_deinit(struct push_queue *queue);

/* Takes over the body. The oldest profiles make room for it, apart from one that is being sent. */
void push_queue_add(struct push_queue *queue, const struct queued_profile *profile, bool first_is_in_use);

/* Both remove a profile: one that has arrived, and one that never will. */
void push_queue_remove(struct push_queue *queue, size_t index);
void push_queue_drop(struct push_queue *queue, size_t index, const char *reason);

/* Tells of what has been dropped, unless that was done within the last minute and this is not `urgent`. */
void push_queue_report(struct push_queue *queue, bool urgent);
