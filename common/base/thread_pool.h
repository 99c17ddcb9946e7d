/* Runs many long-lived jobs on a few threads. A job does a bounded step of work at a time, and between steps it either
 * queues behind the others or sleeps until a time or until its futex is woken, which another process may do.
 *
 * A job is on one thread at a time, and the pool's lock orders its steps, so its own fields need no atomics. Threads
 * are added only while busy jobs wait for one. All functions but init and deinit may be called from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/macros.h"
#include "common/base/memory.h"

enum job_result {
	JOB_DONE,  /* The pool does not touch the job again, so it may already have been freed or added anew. */
	JOB_AGAIN, /* It has more to do at once. */
	JOB_SLEEP, /* Until `due_ms`, or until `*asleep` is no longer 1. */
};

struct job {
	enum job_result (*step)(struct job *job);
	_Atomic uint32_t *asleep; /* A futex. A step sets it to 1, looks for work once more, and only then sleeps. */
	uint64_t due_ms;          /* On the clock of monotonic_ms(). */
	bool is_busy;             /* It has so much to do that it deserves a thread to itself. */
	struct job *next;         /* The pool's. */
};

struct thread_pool {
	pthread_mutex_t lock;
	pthread_cond_t called;
	ARRAY(pthread_t) threads;
	size_t most_threads, idle_threads, calls, blocked_threads;
	struct job *first_ready, *last_ready;
	/* One thread, the watcher, waits for all of these. While it does, no other thread removes any. */
	ARRAY(struct job *) sleeping;
	bool has_watcher, is_closing;
	_Atomic uint32_t watcher_asleep;
	uint64_t checked_ms;
	struct job *kept; /* A list of the sleeping jobs that have kept their threads. */
};

/* For where a seccomp filter kills for futex_waitv. Call it before the first pool is made. */
void thread_pools_avoid_waitv(void);

/* Starts the first thread. Call thread_pool_deinit() whether or not this works, once all jobs are done. */
bool thread_pool_init(struct thread_pool *pool, size_t most_threads, struct error *err);
void thread_pool_deinit(struct thread_pool *pool);

void thread_pool_add(struct thread_pool *pool, struct job *job);

/* For a step that will take long: another thread takes this one's place meanwhile. Returns false if too many steps
 * are doing so already, and the step should then try again later. */
bool thread_pool_begin_blocking(struct thread_pool *pool);
void thread_pool_end_blocking(struct thread_pool *pool);

/* Sets a futex to 0, and wakes those who wait on it unless it was 0 already. */
void futex_clear_and_wake(_Atomic uint32_t *word);
