/* Looks for a thread to borrow: one at a safe point, where it may call malloc and dlopen.
 *
 * Only one thread is stopped at a time, and a thread that is not taken is let go at once. */
#pragma once

#include "common/process/remote/seccomp_check.h"
#include "common/process/remote/target.h"
#include "common/process/remote/tracee.h"

struct search_options {
	pid_t only_tid;             /* 0 for any thread. */
	const char *seccomp_remedy; /* Ends the refusal for a filter that might kill. NULL goes on regardless. */
	enum intended_calls calls;
	bool loads_library;
	uint64_t wait_ms; /* 0 for the usual few seconds. */
};

struct found_thread {
	struct tracee tracee;        /* Paused. */
	struct thread_status status; /* Read after it stopped. */
	uint64_t stopped_ns;
	const struct module *caller;    /* The innermost module on its stack other than libc, or NULL. */
	struct seccomp_filters filters; /* Of all threads, where they can be read. The caller releases them. */
};

/* Pauses a thread that was found earlier and is still traced, and tells whether a call that was set aside may go on in
 * it. `is_where_it_was` says that it has only run a signal handler since it was at a safe point. */
bool search_examine_again(const struct target *target, struct found_thread *found, bool is_where_it_was);

/* After a failure no thread is traced, and the process is as it was. */
bool search_safe_thread(const struct target *target, const struct search_options *options, struct found_thread *found,
			struct error *err);
