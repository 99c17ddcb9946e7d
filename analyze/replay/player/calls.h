/* Makes the calls of a batch. */
#pragma once

#include "analyze/replay/player/sampler.h"

/* Where a worker is in the batch, and what its calls have cost. */
struct part {
	uint32_t next;
	struct player_totals totals;
	struct sampler sampler;
};

/* Once, before any thread starts. */
void calls_init(struct mailbox *mailbox);

/* Plays to the part's end in this batch, or until a new thread must take over, which gives true. */
bool calls_play(struct part *part);
