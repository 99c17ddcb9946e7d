/* Finds out for a process whether it may call membarrier(). It cannot just try, since a seccomp filter might kill it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `pid` is the id in /proc. A process that does not descend from heaptrack must have no filter at all. Thread-safe. */
bool barrier_is_allowed(pid_t pid, bool is_descendant);
