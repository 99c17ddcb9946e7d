/* Passes signals meant for the program on to it, once. A signal to the whole process group reaches the program by
 * itself; a witness process in the group tells which those are. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "common/base/error.h"

struct relay {
	int signal_fd; /* Readable when relay_take() has something to do. */
	int witness_fd;
	pid_t witness, program;
	sigset_t original_mask;
	struct sigaction original_child_action;
};

/* Holds signals back from now on. */
bool relay_init(struct relay *relay, struct error *err);

/* In the child: gives it the signal settings that heaptrack was started with. */
void relay_restore(const struct relay *relay);

void relay_start(struct relay *relay, pid_t program);

/* Handles one signal. */
void relay_take(const struct relay *relay);

/* Reaps one child and returns its id, or 0 or -1 if none has ended. As a container's first process, heaptrack is also
 * the parent of every orphan. */
pid_t relay_reap(struct relay *relay, int *wait_status);

/* Signals act on heaptrack itself again, except for those that came meanwhile. */
void relay_deinit(struct relay *relay);
