/* The system calls that we use where they exist, and that Linux 4.18 lacks. An old kernel or container runtime fails
 * them, but a seccomp filter that lists what is allowed, as systemd's do, kills for a call that it does not know.
 * So the first use puts them to our filters, which takes a child process. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns a pidfd, or -1 with errno set. */
int new_calls_open_pidfd(pid_t pid);

bool new_calls_may_try_futex_waitv(void);
