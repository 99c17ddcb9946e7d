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
	bool counts_unrecorded;
	struct older_counts unrecorded, outlived;
};

void older_frees_deinit(struct older_frees *frees);

/* Call at the start, if the process has blocks from before the recording and every free will be seen. */
void older_frees_count_unrecorded(struct older_frees *frees, struct chunk_builder *chunks);

/* For a block or mapping from before the recording. The size is 0 if it is not known. */
void older_frees_note_unrecorded(struct older_frees *frees, uint64_t size, bool mapped);

/* For a block from an earlier epoch. */
void older_frees_note_outlived(struct older_frees *frees, uint32_t info, uint32_t epoch);

/* Writes the counts, and starts them afresh. They belong before each time and each mark. */
void older_frees_write(struct older_frees *frees, struct chunk_builder *chunks);
