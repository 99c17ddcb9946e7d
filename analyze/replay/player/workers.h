/* The threads that play. Each is started for its first call and lasts until its worker goes to another. */
#pragma once

#include "analyze/replay/mailbox.h"

void workers_init(struct mailbox *mailbox);

/* On the main thread: plays the mailbox's batch to its end, and adds to the mailbox's totals. */
void workers_play_batch(void);
