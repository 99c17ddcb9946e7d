/* Checks that the allocator under test is the one that serves the player's calls. */
#pragma once

#include "analyze/replay/mailbox.h"

/* Finds out whether the mailbox's library serves this process's calls. It allocates, so it has a process of its own. */
enum probe_verdict probe_allocator(struct mailbox *mailbox);
