#include "common/process/live_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

pid_t process_live_thread(pid_t pid)
{
	char first;
	THROUGH_LIVE_THREAD (tid, pid)
		if (readlink(proc_path(tid, "exe").text, &first, sizeof first) > 0)
			return tid;
	return pid;
}

pid_t live_thread_pick(pid_t pid, int tries)
{
	AUTO(tid_list_deinit) struct tid_list list = { 0 };
	if (!tries || !tid_list_read(&list, pid) || list.tids.count < 2)
		return pid;
	size_t others = list.tids.count - 1, step = (size_t)(tries - 1) / 2 % others;
	return list.tids.items[tries % 2 ? 1 + step : others - step];
}

pid_t live_thread_after(pid_t pid, pid_t failed_tid, int tries)
{
	int cause = errno;
	struct thread_status status;
	bool gives_up = tries >= LIVE_THREAD_TRIES || thread_is_live(failed_tid, &status) || process_has_ended(pid);
	pid_t next = gives_up ? 0 : live_thread_pick(pid, tries);
	errno = cause;
	return next;
}

bool process_is_live(pid_t pid)
{
	struct thread_status status;
	THROUGH_LIVE_THREAD (tid, pid)
		if (thread_is_live(tid, &status))
			return true;
	/* A thread that calls exec takes the id of the first. */
	return thread_is_live(pid, &status);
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
