/* Feeds a process's lanes to its ledger, in the order of their tickets.
 *
 * A lane's head is acquired when it is read, so the records before it are complete. Its tail is stored only when they
 * are no longer needed, since the process may then overwrite them. One thread at a time uses a merge. */
#pragma once

#include "collector/accounting/ledger.h"
#include "collector/accounting/replay_log.h"
#include "collector/drain/many_cores.h"
#include "collector/drain/mixing_thread.h"
#include "collector/drain/shared_file.h"

struct merge {
	struct shared_file *file;
	struct ledger *ledger;
	struct replay_log *replay; /* Owned; NULL without --replayable. */
	ARRAY(struct lane_reader) lanes;
	lane_queue queue;
	struct many_cores cores; /* Zeroed, it uses none. */
	struct mixer mixer;
	struct mix mix;
	struct mixing_thread mixing;
	size_t taken_bytes; /* By the latest round. */
	bool has_backlog;   /* The last round stopped short of what it saw. */
	bool malformed;     /* Nothing more is taken afterwards. */
};

void merge_deinit(struct merge *merge);

/* Takes a bounded amount of what has been sent. Returns the number of bytes. */
size_t merge_round(struct merge *merge);

/* Notes how far each lane has come, for merge_reached_goal(). */
void merge_set_goal(struct merge *merge);
bool merge_reached_goal(const struct merge *merge);

/* Whether a thread waits for the collector, or soon will. */
bool merge_is_wanted(struct merge *merge);
