/* Passes the signals that heaptrack receives on to the program, so that each arrives exactly once. A signal to the
 * whole process group reaches the program by itself and must not be passed on. To tell which those are, a small process
 * in the group, the witness, is asked whether it got the signal too. For heaptrack's only thread. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>

#include "common/base/error.h"

struct relay {
	int signal_fd; /* Readable when relay_take() has something to do. */
	int witness_fd;
	pid_t witness, program;
	sigset_t original_mask;
	struct sigaction original_child_action;
	int own_signal;               /* Set by the caller: one that is meant for heaptrack, and not passed on. */
	bool holds_fatal_signals;     /* Set by the caller, who wants to search the program first. */
	struct signalfd_siginfo held; /* Its number is 0 if there is none. */
	uint64_t held_since_ms;
};

/* Holds signals back from now on. */
bool relay_init(struct relay *relay, struct error *err);

/* In the child: gives it the signal settings that heaptrack was started with. */
void relay_restore(const struct relay *relay);

void relay_start(struct relay *relay, pid_t program);

enum relay_result {
	RELAY_DONE,
	RELAY_HELD, /* Until relay_release(), or until a signal that can end or stop the program is passed on. */
	RELAY_OWN_SIGNAL,
};

/* Handles one signal. */
enum relay_result relay_take(struct relay *relay);
void relay_release(struct relay *relay);

/* Reaps one child and returns its id, or 0 or -1 if none has ended. As a container's first process, heaptrack is also
 * the parent of every orphan. */
pid_t relay_reap(struct relay *relay, int *wait_status);

/* Signals act on heaptrack itself again, except for those that came meanwhile. */
void relay_deinit(struct relay *relay);
