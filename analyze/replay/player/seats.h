/* The threads that play. Each is started for its first call and lasts until its seat goes to another. */
#pragma once

#include "analyze/replay/score.h"

void seats_init(struct score *score);

/* On the main thread: plays the score's batch to its end, and adds to the score's totals. */
void seats_play_batch(void);
