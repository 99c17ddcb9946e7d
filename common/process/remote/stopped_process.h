/* Holds all threads of a process still, so that its memory can be read at one moment.
 *
 * Blocked calls go on afterwards, and a transfer that the stop cuts short is completed. A thread that sleeps in one
 * that could not be completed is only watched. Every call must come from one thread of ours; if that ends, the process
 * runs on. */
#pragma once

#include "common/process/remote/target.h"
#include "common/process/remote/tracee.h"

/* A thread has not woken for as long as all of this stays the same. */
struct watched_sleep {
	struct thread_sleep at;
	uint64_t switches;
};

struct stopped_thread {
	struct tracee tracee; /* Paused, unless the thread is watched or has ended. */
	bool watched;
	bool is_released; /* It was let go while another could not stop, and is to be stopped again. */
	struct watched_sleep sleep;
};

struct stopped_process {
	struct target target;
	ARRAY(struct stopped_thread) threads;
};

/* A process that may be passed to process_release(). */
#define PROCESS_NOT_STOPPED ((struct stopped_process){ .target = TARGET_CLOSED })

/* Release it whether this succeeds or not. */
bool process_stop(struct stopped_process *process, pid_t pid, struct error *err);

/* Lets threads that may be inside malloc run a little, while the others wait, until they are elsewhere or time is up.
 */
bool process_step_out_of_libc(struct stopped_process *process, struct error *err);

/* Whether a thread that is only watched has run since the stop. */
bool stopped_thread_has_woken(const struct stopped_thread *thread);

/* Lets the threads run on. It may be called again. */
void process_release(struct stopped_process *process);
