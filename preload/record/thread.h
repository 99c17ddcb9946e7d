/* What the library keeps for each thread, and the list of all threads and senders. */
#pragma once

#include "preload/record/sender.h"

#define THREAD_SKIPS_ALL UINT64_MAX

/* All zero in a forked child. Flows of control that share a thread use the first fields without any claim: a lost
 * update there only moves a sample. */
struct thread {
	uint32_t epoch; /* The next two are up to date while this is the current one. */
	bool sampling;
	uint64_t skip_bytes; /* To let pass before the next allocation is recorded. */
	/* Set by a recorded allocation. If a call returns this block, a hook within the call has recorded it. */
	const void *last_block;
	const struct hook *entered; /* The hook whose real function is running, if it is one of entry_handlers.c. */
	const void *entered_block;  /* What that was given, if it keeps registers. */
	uint64_t random_state, skip_bytes_after_sample;
	const void *sampled_block;
	uint64_t sent_frees[32];
	uint32_t spare_uses;
	bool quiet, is_kept_on_fork;

	/* Under the process's lock. */
	const struct recording *recording;
	struct thread *next, *next_in_bucket;
	pid_t id;
	uintptr_t thread_pointer;

	struct sender sender;
};

extern _Thread_local struct thread *thread_current __attribute__((visibility("hidden")));

/* The same, for a caller that may be a bare task. */
struct thread *thread_current_if_any(void);

/* Used under the process's lock. An entry outlives its thread, since a thread allocates after its last destructor. */
struct thread_registry {
	struct thread *threads, *next_to_probe;
	struct sender *senders;
	uint32_t thread_count, sender_count;
	struct thread *by_thread_pointer[256];
};

/* Gives the calling thread the entry of one that has ended, or a new one. NULL when memory or lanes run out. */
struct thread *thread_adopt(struct thread_registry *registry, pid_t pid);

/* Like epoch_advance(), for the calling thread's senders alone. It needs no lock. */
void thread_outdate_senders(void);

/* A new sender for the thread of `last`, for the caller to claim and then link after that one. NULL when memory or
 * lanes run out. */
struct sender *thread_add_spare(struct thread_registry *registry, struct sender *last);
