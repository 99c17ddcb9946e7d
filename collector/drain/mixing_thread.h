/* Makes mixes on a thread of its own, while the draining thread gives the earlier ones to the ledger.
 *
 * The thread is started when it is first needed. From mixing_thread_begin() until mixing_thread_next() gives NULL, it
 * owns the mixer, and the lanes' tails and tickets, and nobody changes the queue. Its lock guards the counts and flags,
 * and so hands each mix over and back. */
#pragma once

#include "collector/drain/mixer.h"
#include "common/base/side_thread.h"

enum { MIXES_AHEAD = 4 };

/* Ready when zeroed. It must not move once it has begun. */
struct mixing_thread {
	struct side_thread side;
	bool is_mixing;
	size_t made_count, given_count;
	struct mixer *mixer;
	const lane_queue *queue;
	struct mix mixes[MIXES_AHEAD + 1]; /* The caller has one. */
};

void mixing_thread_deinit(struct mixing_thread *thread);

/* Fails if no thread can be started. */
bool mixing_thread_begin(struct mixing_thread *thread, struct mixer *mixer, const lane_queue *queue);

/* Waits for the next mix, which lasts until the next call. NULL where mixer_mix() would return false. */
const struct mix *mixing_thread_next(struct mixing_thread *thread);
