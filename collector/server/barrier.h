/* Finds out for a process whether it may call membarrier(). It cannot just try, since a seccomp filter might kill it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* For a process that descends from heaptrack, by its id in /proc. Thread-safe. */
bool barrier_is_allowed(pid_t pid);
