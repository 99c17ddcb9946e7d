/* Judges whether a stopped thread is at a safe point, where it may call malloc and dlopen.
 *
 * It is not if it may hold one of their locks, or be halfway through changing their data. Doubt counts as unsafe. */
#pragma once

#include "common/process/remote/tracee.h"
#include "common/process/remote/unwinder.h"

enum hazard {
	HAZARD_NONE,
	HAZARD_ALLOCATOR,
	HAZARD_LOADER,
	HAZARD_FORK_OR_EXIT,
	HAZARD_LIBC,           /* Somewhere in libc that cannot be told from its allocator. */
	HAZARD_OWN_ALLOCATOR,  /* Somewhere in a program that cannot be told from its built-in allocator. */
	HAZARD_COROUTINE,      /* Other code of the same thread may be suspended inside the allocator. */
	HAZARD_FOREIGN_THREAD, /* The C library did not make it, so it has no errno and no allocator state. */
	HAZARD_PROCESSOR_STATE,
	HAZARD_FULL_STACK,
	HAZARD_TRANSFER, /* Stopping it would cut a transfer short. */
	HAZARD_UNINTERRUPTIBLE,
	HAZARD_COUNT
};

struct verdict {
	enum hazard hazard;
	struct return_place returns_by; /* Of the call that stands in the way, if its return address may be swapped. */
	bool uses_allocator;            /* That call is one of the built-in allocator, or one that leads to it. */
};

struct occasion {
	bool has_left_allocator; /* The thread has just returned from such a call, and so could make another. */
	bool resumes_call;       /* It is to go on with a call of ours, which may hold the loader's locks. */
};

struct verdict safe_point_judge(const struct target *target, const struct tracee *tracee,
				const struct thread_status *status, const struct remote_stack *stack,
				struct occasion occasion);

/* Completes "its threads were ...". */
const char *hazard_describe(enum hazard hazard);
