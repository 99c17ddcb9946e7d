/* heaptrack inherits the same descriptors as the program. If it kept them, whoever is at the other end of a pipe would
 * not notice when the program closes it. This module lets go of them. It is for heaptrack's only thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Once the program has its copies: closes all but standard error and our own, which are close-on-exec. */
void inherited_fds_close(void);

/* Standard error is needed for the summary, so a pipe or socket there is kept for as long as the program has it too.
 * After that, messages go to the same pipe if it still has a reader, and otherwise to the terminal if there is one. */
struct shared_stderr {
	pid_t proc_pid; /* The program, as /proc numbers it; 0 if there is nothing to watch. */
	struct stat identity;
	int path_fd; /* Names the pipe without holding it open. */
	uint64_t checked_ms;
	unsigned misses;
	bool is_released;
};

void shared_stderr_init(struct shared_stderr *shared, pid_t program);

/* Lets go if the program has. Returns the milliseconds until it should be called again, or -1. */
int shared_stderr_check(struct shared_stderr *shared);

/* Makes standard error usable for a message, until the next check. */
void shared_stderr_reopen(struct shared_stderr *shared);

/* Reopens it for good. */
void shared_stderr_deinit(struct shared_stderr *shared);
