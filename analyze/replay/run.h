/* Replays the whole recording once, in a fresh player process. */
#pragma once

#include "analyze/replay/player.h"
#include "analyze/replay/survey.h"

struct run {
	struct player_totals totals;
	struct resident resident; /* At the end. */
};

/* Without an allocator the run is dry: it shows the player's own time and memory. */
bool run_replay(struct run *run, const struct survey *survey, const struct allocator *allocator, enum player_job job,
		struct progress *progress, struct error *err);
