/* Counts the frees of blocks that are older than the recording, or older than its latest mark. With them a report tells
 * a cache that replaces its entries from one that grows, and finds what a window kept. Empty when zeroed. */
#pragma once

#include "collector/output/chunk.h"
#include "common/base/pair_map.h"

struct older_count {
	uint64_t key, blocks;
	uint32_t detail;
};

struct older_counts {
	ARRAY(struct older_count) counts;
	struct pair_map indices;
};

struct older_frees {
	/* A block's birth is told on a clock that also ticks once at each mark, so that births on either side of a mark
	 * differ. An epoch is the time between two marks. */
	uint32_t epoch_start;
	ARRAY(uint32_t) epoch_starts;
	bool counts_unrecorded;
	struct older_counts unrecorded, outlived;
};

void older_frees_deinit(struct older_frees *frees);

static inline uint32_t older_frees_clock(const struct older_frees *frees, uint32_t now_ms)
{
	return now_ms + frees->epoch_starts.count;
}

/* Call at the start, if the process has blocks from before the recording and every free will be seen. */
void older_frees_count_unrecorded(struct older_frees *frees, struct chunk_builder *chunks);

/* For a block or mapping from before the recording. The size is 0 if it is not known. */
void older_frees_note_unrecorded(struct older_frees *frees, uint64_t size, bool mapped);

/* For a block whose birth is before `epoch_start`. Returns the marks since, by which the clock overstates its age. */
uint32_t older_frees_note_outlived(struct older_frees *frees, uint32_t info, uint32_t birth);

/* Writes the counts, and starts them afresh. They belong before each time and each mark. */
void older_frees_write(struct older_frees *frees, struct chunk_builder *chunks);

/* Call just before a mark is written. */
void older_frees_start_epoch(struct older_frees *frees, struct chunk_builder *chunks, uint32_t now_ms);
