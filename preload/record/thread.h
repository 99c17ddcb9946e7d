/* What the library keeps for each thread. */
#pragma once

#include <sys/types.h>

#include "preload/transport/lane.h"
#include "preload/unwind/walk.h"

struct recording;

/* All zero in a forked child. */
struct thread {
	/* The rest is up to date while this equals recording_epoch. */
	uint32_t epoch;
	bool sampling, finding_leaks;
	/* Bytes to let pass before the next allocation is recorded. */
	uint64_t skip_bytes;
	/* Set by a recorded allocation. If a call returns this block, a hook within the call has recorded it. */
	const void *last_block;
	/* The hook that is inside the recorder, and what it will return to. */
	const struct call_frame *volatile busy;
	uintptr_t busy_return_address;
	struct recording *recording;
	struct lane lane;

	uint64_t random_state, skip_bytes_after_sample;
	const void *sampled_block;
	char name[16];
	bool announced, quiet;

	/* Under the process lock. */
	struct thread *next, *next_in_bucket;
	uint32_t index;
	pid_t id;
	uintptr_t thread_pointer;

	struct walk walk;
};

extern _Thread_local struct thread *thread_current __attribute__((tls_model("initial-exec"), visibility("hidden")));

/* In the order of their lanes. States outlive their threads, since a thread allocates after its last destructor. */
struct thread_list {
	struct thread *first, *last, *next_to_probe;
	uint32_t count;
	struct thread *by_thread_pointer[256];
};

/* Gives the calling thread the state of one that has ended, or a new one. NULL when memory or lanes run out. */
struct thread *thread_adopt(struct thread_list *list);

/* Gives back most of the memory of a thread that is outside the recorder, and will not enter it meanwhile. */
void thread_trim(struct thread *thread);
