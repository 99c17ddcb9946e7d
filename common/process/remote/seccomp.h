/* Reads the seccomp filters of another process, and runs them on a system call that we mean to make in it. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <sys/types.h>

#include "common/base/memory.h"
#include "common/protocol/library_calls.h"

/* The different filters of one or more threads. Empty when zeroed. */
struct seccomp_filters {
	ARRAY(struct sock_fprog) programs;
};

/* Adds those of a stopped thread that we trace. That takes CAP_SYS_ADMIN, and fails if we have a filter ourselves. */
bool seccomp_filters_read(struct seccomp_filters *filters, pid_t tid);
void seccomp_filters_deinit(struct seccomp_filters *filters);

/* From the mildest. An argument that varies may have any value. */
enum seccomp_verdict { SECCOMP_MAY_ALLOW, SECCOMP_DENIES, SECCOMP_MAY_KILL };

enum seccomp_verdict seccomp_judge(const struct seccomp_filters *filters, const struct needed_call *call);

/* The name of the first call of the list with that verdict or a harsher one, or NULL. */
const char *seccomp_first_call(const struct seccomp_filters *filters, const struct needed_call *list,
			       enum seccomp_verdict verdict);

/* Whether some system call of this processor, with some arguments, leads to killing or trapping. A filter that only
 * makes calls fail, as Docker's does, is no danger. */
bool seccomp_filter_may_kill(const struct sock_filter *filter, size_t length);
bool seccomp_filters_may_kill(const struct seccomp_filters *filters);

/* The kernel resumes a sleep with a call that the program itself never makes, so a list of allowed calls may lack it.
 * `tid` is a stopped thread that we trace. */
bool seccomp_allows_resumed_sleep(pid_t tid);
