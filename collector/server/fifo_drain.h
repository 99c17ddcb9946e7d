/* What a drain job does besides for a process that sends through a FIFO. For any other, each of these does nothing. */
#pragma once

#include "collector/server/recording.h"

/* One round of merge_round(), with the FIFO's records put into the lanes first. Sets the merge's `has_backlog`. */
size_t fifo_drain_round(struct recording *recording);

/* Has the main thread wake the job when more arrives. */
void fifo_drain_await(struct recording *recording);

/* Takes what was sent up to now, tells the process that the recording is over, and reports what may be missing. */
void fifo_drain_finish(struct recording *recording);
