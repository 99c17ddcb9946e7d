/* Notices the end of a process that is not our child, and never takes another with the same id for it.
 *
 * A pidfd does that where there is one. Otherwise a timer has us read a file under /proc that was opened at the start,
 * and that stays with its process. An end is then noticed late by up to an eighth of the time watched, and 100 ms at
 * most. A watch is for one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_watch {
	int fd; /* When this is readable, ask process_watch_has_ended(). It is -1 if nothing is watched. */
	bool is_timer;
	int stat_fd;
	pid_t pid;
	uint64_t started_ms;
};

#define PROCESS_WATCH_NONE ((struct process_watch){ .fd = -1, .stat_fd = -1 })

/* A failure leaves its cause in errno, which is ESRCH if the process is gone. */
bool process_watch_init(struct process_watch *watch, pid_t pid);
void process_watch_deinit(struct process_watch *watch);

/* Whether all its threads have ended, be it reaped or not. */
bool process_watch_has_ended(const struct process_watch *watch);

/* Returns at its end, or after that time. */
void process_watch_wait(const struct process_watch *watch, uint64_t limit_ms);

/* The wait status of a process that has ended. Fails if the kernel has forgotten it, or will not tell us. */
bool process_watch_wait_status(const struct process_watch *watch, int *status);
