/* Tells whether a seccomp filter could end a process for a system call that we make in it. One that only makes calls
 * fail, as Docker's does, is no danger. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Whether some system call of this processor, with some arguments, leads to killing or trapping. */
bool seccomp_filter_may_kill(const struct sock_filter *filter, size_t length);

/* For a stopped thread that we trace. False also if its filters cannot be read, which takes CAP_SYS_ADMIN. */
bool seccomp_is_harmless(pid_t tid);
