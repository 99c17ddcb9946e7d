/* The part of a tally that growth is judged from. */
#pragma once

#include "analyze/load/balances.h"
#include "analyze/profile/trend.h"

/* Empty when zeroed. */
struct growth_tally {
	struct trend trend;
	ARRAY(uint32_t)
	track_of_info; /* Plus 1, or 0. Only where sizes are told apart, since that takes a hash table. */
	uint64_t sample_ms;
	bool has_older_frees; /* The recording says which blocks from before its start were freed. */
	bool has_older_sizes; /* And how large they were. A forked child mostly knows that only of mappings. */
};

void growth_tally_deinit(struct growth_tally *growth);

/* Takes what has changed in the heap's balances since their last sample. */
void growth_tally_take_changes(struct growth_tally *growth, const struct balances *heap, const uint32_t *row_of_info);
void growth_tally_map(struct growth_tally *growth, uint32_t row, int64_t bytes, bool is_call);

/* Must come before growth_tally_free_older(). `has_sizes` tells whether the heap's older blocks come with theirs. */
void growth_tally_expect_older(struct growth_tally *growth, bool has_sizes);
void growth_tally_free_older(struct growth_tally *growth, uint64_t size, uint64_t blocks, bool mapped);
