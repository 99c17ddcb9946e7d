/* Decides when to use the two mechanisms that pay only with many cores: a thread that mixes, and times as tickets. */
#pragma once

#include "common/protocol/wire.h"

/* If this is set, both are used whenever they can be, so that they can be tried on a small machine. */
#define MANY_CORES_VARIABLE "HEAPTRACK_MANY_CORES"

struct many_cores {
	bool may_use_thread, may_time, is_forced;
	/* Of the mixes since `since_ms`. */
	uint64_t lane_changes, words, since_ms;
};

void many_cores_init(struct many_cores *cores);

/* Whether this much work is worth waking another thread for. */
bool many_cores_wants_thread(const struct many_cores *cores, size_t bytes);

void many_cores_note_mix(struct many_cores *cores, size_t lane_changes, size_t words);

/* Tells the process whether its threads contend enough to be better off with times. */
void many_cores_choose_tickets(struct many_cores *cores, struct wire_header *header, uint64_t now_ms);
