#include "common/process/live_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

enum { MAX_TRIES = 100 };

pid_t process_live_thread(pid_t pid)
{
	char first;
	THROUGH_LIVE_THREAD (tid, pid)
		if (readlink(proc_path(tid, "exe").text, &first, sizeof first) > 0)
			return tid;
	return pid;
}

/* The oldest and the newest of the other threads in turn. In some programs the oldest lives longest, and in others it
 * is the next to end. */
static pid_t pick_other_thread(pid_t pid, int tries)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	if (!tid_list_read(&list, pid) || list.tids.count < 2)
		return pid;
	size_t others = list.tids.count - 1, step = (size_t)(tries - 1) / 2 % others;
	return list.tids.items[tries % 2 ? 1 + step : others - step];
}

static pid_t choose_next_thread(pid_t pid, pid_t failed_tid, pid_t earlier_tid, int tries)
{
	struct thread_status status;
	if (tries >= MAX_TRIES)
		return 0;
	/* A thread that calls exec takes the id of the first, so the one that is live now may not be the one that
	 * failed. */
	if (thread_is_live(failed_tid, &status))
		return failed_tid == pid && earlier_tid != pid ? pid : 0;
	return process_has_ended(pid) ? 0 : pick_other_thread(pid, tries);
}

pid_t live_thread_after(pid_t pid, pid_t failed_tid, pid_t *earlier_tid, int tries)
{
	int cause = errno;
	pid_t next = choose_next_thread(pid, failed_tid, *earlier_tid, tries);
	*earlier_tid = failed_tid;
	errno = cause;
	return next;
}

bool process_is_live(pid_t pid)
{
	struct thread_status status;
	for (int tries = 0; tries < MAX_TRIES; tries++) {
		if (thread_is_live(tries ? pick_other_thread(pid, tries) : pid, &status))
			return true;
		if (process_has_ended(pid))
			break;
	}
	return false;
}

int process_open_link(pid_t pid, const char *name, int flags)
{
	THROUGH_LIVE_THREAD (tid, pid) {
		int fd = open(proc_path(tid, name).text, flags | O_CLOEXEC);
		if (fd >= 0)
			return fd;
	}
	return -1;
}
