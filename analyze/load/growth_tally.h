/* The part of a tally that growth is judged from. */
#pragma once

#include "analyze/profile/growth.h"

struct tally;

/* What a sample needs to remember of one allocation info. */
struct sampled_info {
	int64_t allocations;
	uint32_t track; /* Plus 1; 0 until its live blocks first change. */
};

/* Empty when zeroed. */
struct growth_tally {
	struct trend trend;
	ARRAY(struct sampled_info) infos;
	uint64_t sample_ms;
	bool has_older_frees;  /* The recording says which blocks from before its start were freed. */
	int64_t unsized_frees; /* Of those, the ones whose size it does not give. */
};

void growth_tally_deinit(struct growth_tally *growth);

/* Takes what has changed in the heap's balances since their last sample. */
void growth_tally_take_changes(struct tally *tally);
void growth_tally_map(struct tally *tally, uint32_t row, int64_t bytes);
void growth_tally_free_older(struct tally *tally, uint64_t size, uint64_t blocks, bool mapped);

/* Adds the growth to the profile's sites and to the input, with notes on what it rests on. */
void growth_tally_publish(struct tally *tally, struct input *input);
