/* /proc shows a process's memory and files through one of its threads. That is normally the first, under the process's
 * own id. Once the first has ended, another must serve, and it too may end at any moment. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A thread that was live a moment ago, or else `pid`. For looks whose failure does no harm, as they are repeated. */
pid_t process_live_thread(pid_t pid);

/* For the macro below. Gives 0 if the look through `failed_tid` did not fail for that thread's end, or no other is
 * worth trying. Keeps errno. */
pid_t live_thread_after(pid_t pid, pid_t failed_tid, pid_t *earlier_tid, int tries);

/* Repeats the body, which must leave the loop when it succeeds, for as long as its thread may have ended. */
#define THROUGH_LIVE_THREAD(tid, pid) \
	for (pid_t tid = (pid), tid##_earlier = 0, tid##_tries = 0; (tid); \
	     (tid) = live_thread_after((pid), (tid), &tid##_earlier, ++tid##_tries))

/* False also while the last thread gives up the process's memory, which can take seconds. */
bool process_is_live(pid_t pid);

/* Opens what a link such as `exe`, `root` or `cwd` leads to. Adds O_CLOEXEC. */
int process_open_link(pid_t pid, const char *name, int flags);
