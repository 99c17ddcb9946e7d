/* Makes the calls of a batch. */
#pragma once

#include "analyze/replay/score.h"

/* Once, before any thread starts. */
void calls_init(struct score *score);

/* Plays from the entry `*next` until the thread's end, which gives true and leaves `*next` after it, or until the end
 * of its part in the batch. Adds to the totals. */
bool calls_play(uint32_t *next, struct player_totals *totals);
