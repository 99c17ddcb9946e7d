/* /proc shows a process's memory and files through one of its threads. That is normally the first, under the process's
 * own id. Once the first has ended, another must serve, and it too may end at any moment. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { LIVE_THREAD_TRIES = 100 };

/* A thread that was live a moment ago, or else `pid`. For looks whose failure does no harm, as they are repeated. */
pid_t process_live_thread(pid_t pid);

/* The thread to look through after that many failed tries: the first thread, and then the oldest and the newest of the
 * others in turn. In some programs the oldest lives longest, and in others it is the next to end. */
pid_t live_thread_pick(pid_t pid, int tries);

/* 0 if the look through `failed_tid` did not fail for that thread's end, or no other is worth trying. Keeps errno. */
pid_t live_thread_after(pid_t pid, pid_t failed_tid, int tries);

/* Repeats the body, which must leave the loop when it succeeds, for as long as its thread turns out to have ended. */
#define THROUGH_LIVE_THREAD(tid, pid) \
	for (pid_t tid = (pid), tid##_tries = 0; (tid); (tid) = live_thread_after((pid), (tid), ++tid##_tries))

/* False also while the last thread gives up the process's memory, which can take seconds. */
bool process_is_live(pid_t pid);

/* Opens what a link such as `exe`, `root` or `cwd` leads to. Adds O_CLOEXEC. */
int process_open_link(pid_t pid, const char *name, int flags);
