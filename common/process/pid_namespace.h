/* /proc numbers processes as the pid namespace that mounted it does. That is not ours after `unshare --pid` without
 * --mount-proc, and /proc/PID then describes an unrelated process. All functions are thread-safe. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Fails, with the remedy, if /proc numbers processes otherwise than our system calls do. */
bool proc_is_ours(struct error *err);

/* These translate between our id of a process and the one in /proc. They give 0 if there is none. */
pid_t pid_in_proc(pid_t pid);
pid_t pid_from_proc(pid_t proc_pid);
