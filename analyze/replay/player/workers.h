/* Runs the workers that play a batch. A worker stands for one lane of the recording. Its thread starts with its
 * first call, and is replaced by a new one wherever the recorded thread was. */
#pragma once

#include "analyze/replay/mailbox.h"

void workers_init(struct mailbox *mailbox);

/* On the main thread: plays the mailbox's batch to its end, and adds to the mailbox's totals. */
void workers_play_batch(void);
