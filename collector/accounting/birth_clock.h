/* The clock by which a block's birth is told in 32 bits, however long the recording runs.
 *
 * It ticks each millisecond, and also once at each mark, so that births on either side of a mark differ. An epoch is
 * the time between two marks. Before the ticks run out, births from more than 12 days ago are retold in seconds, which
 * leaves room for 34 years. Ready when zeroed. */
#pragma once

#include "collector/accounting/block_table.h"
#include "common/base/memory.h"

struct birth_clock {
	uint32_t now;
	uint32_t recent; /* A block born since then is of this epoch, and `now` less its birth is its age in ms. */
	uint64_t coarse_end_ms; /* A whole second. Times before it are told in seconds. */
	ARRAY(uint32_t) epoch_starts;
};

struct birth {
	uint64_t ms;
	uint32_t epoch;
};

void birth_clock_deinit(struct birth_clock *clock);

/* Every 12 days this goes through all the blocks. */
void birth_clock_set(struct birth_clock *clock, uint64_t now_ms, struct block_table *blocks);

/* Fails once there are too many. */
bool birth_clock_start_epoch(struct birth_clock *clock);

struct birth birth_clock_decode(const struct birth_clock *clock, uint32_t birth);
