/* Writes calls into a mailbox so that threads run freely, yet stay in step with the recording.
 *
 * A call on a block waits for the previous one, if another thread made it. Beyond that, a batch is cut into steps, and
 * no thread begins a step before all have finished the one before. A step ends when the order of its threads could
 * move the live total too far from the recording's. A wait only ever points to an earlier call, so there can be no
 * deadlock. */
#pragma once

#include "analyze/replay/survey.h"

struct scheduler;

/* Also tells the mailbox how many slots and workers the player needs. */
struct scheduler *scheduler_create(struct mailbox *mailbox, const struct survey *survey);
void scheduler_destroy(struct scheduler **scheduler);

/* Returns how many of the calls it took: fewer than all when the batch must be played first. */
size_t scheduler_add(struct scheduler *scheduler, const struct call *calls, size_t count);

/* Completes the batch. The next call added starts another. */
void scheduler_finish_batch(struct scheduler *scheduler);

/* Whether a call did not fit the survey, as when the file was rewritten. It was left out. */
bool scheduler_met_unexpected_call(const struct scheduler *scheduler);
