/* Writes calls into a score so that threads run freely, yet stay in step with the recording.
 *
 * A call on a block waits for the previous one, if another thread made it. Beyond that, a batch is cut into steps, and
 * no thread begins a step before all have finished the one before. A step ends when the order of its threads could
 * move the live total too far from the recording's. A wait only ever points to an earlier call, so none is for good. */
#pragma once

#include "analyze/replay/survey.h"

struct arranger;

/* Also tells the score how many slots and seats the player needs. */
struct arranger *arranger_create(struct score *score, const struct survey *survey);
void arranger_destroy(struct arranger **arranger);

/* Returns how many of the calls it took: fewer than all when the batch must be played first. */
size_t arranger_add(struct arranger *arranger, const struct call *calls, size_t count);

/* Completes the batch. The next call added starts another. */
void arranger_finish_batch(struct arranger *arranger);

/* Whether a call did not fit the survey, as when the file was rewritten. It was left out. */
bool arranger_met_stranger(const struct arranger *arranger);
