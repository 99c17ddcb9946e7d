#include "common/process/process_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/base/units.h"
#include "common/process/new_calls.h"
#include "common/process/pid_namespace.h"
#include "common/process/proc_files.h"

enum { SHORTEST_PAUSE_MS = 2, LONGEST_PAUSE_MS = 100, AGE_PER_PAUSE = 8, STAT_BYTES = 2048 };

/* This also takes back an earlier expiry, so the timer need not be read. */
static void set_timer(const struct process_watch *watch, uint64_t pause_ms)
{
	timerfd_settime(watch->fd, 0, &(struct itimerspec){ .it_value.tv_nsec = (long)(pause_ms * 1000000) }, NULL);
}

/* The main thread's file, since that of the process takes time for each thread. */
static int open_stat(pid_t pid)
{
	pid_t proc_pid = pid_in_proc(pid);
	AUTO_FREE char *path = must_format("/proc/%d/task/%d/stat", proc_pid, proc_pid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static bool id_is_unused(pid_t pid)
{
	return kill(pid, 0) != 0 && errno == ESRCH;
}

bool process_watch_init(struct process_watch *watch, pid_t pid)
{
	*watch = (struct process_watch){ new_calls_open_pidfd(pid), false, -1, pid, monotonic_ms() };
	if (watch->fd >= 0)
		return true;
	if (errno == ESRCH || errno == EMFILE)
		return false;
	AUTO_CLOSE int stat_fd = open_stat(pid);
	if (stat_fd < 0 && (errno == EMFILE || errno == ENFILE || id_is_unused(pid)))
		return false;
	watch->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (watch->fd < 0)
		return false;
	watch->is_timer = true;
	watch->stat_fd = take_fd(&stat_fd);
	set_timer(watch, SHORTEST_PAUSE_MS);
	return true;
}

void process_watch_deinit(struct process_watch *watch)
{
	cleanup_close(&watch->fd);
	cleanup_close(&watch->stat_fd);
	*watch = PROCESS_WATCH_NONE;
}

static bool read_stat(int fd, struct buffer *stat)
{
	ssize_t length = pread(fd, stat->bytes, STAT_BYTES - 1, 0);
	stat->bytes[MAX(length, 0)] = '\0';
	return length >= 0;
}

static bool stat_shows_end(int fd)
{
	struct buffer stat = { .bytes = (char[STAT_BYTES]){ 0 } };
	if (!read_stat(fd, &stat))
		return errno == ESRCH;
	/* The main thread is also a zombie when it has left before the others, or one of those is running exec. */
	return *proc_stat_field(&stat, PROC_STAT_STATE) == 'Z' &&
	       strtol(proc_stat_field(&stat, PROC_STAT_THREADS), NULL, 10) == 1;
}

bool process_watch_has_ended(const struct process_watch *watch)
{
	if (!watch->is_timer)
		return poll(&(struct pollfd){ watch->fd, POLLIN, 0 }, 1, 0) > 0;
	/* Where /proc hides the process, as with hidepid, it seems to run until its id is free. */
	bool has_ended = watch->stat_fd >= 0 ? stat_shows_end(watch->stat_fd) : id_is_unused(watch->pid);
	uint64_t pause_ms = has_ended ? 0 : (monotonic_ms() - watch->started_ms) / AGE_PER_PAUSE;
	set_timer(watch, MIN(MAX(pause_ms, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS));
	return has_ended;
}

void process_watch_wait(const struct process_watch *watch, uint64_t limit_ms)
{
	uint64_t now_ms, end_ms = monotonic_ms() + limit_ms;
	while (watch->fd >= 0 && !process_watch_has_ended(watch) && (now_ms = monotonic_ms()) < end_ms)
		poll(&(struct pollfd){ watch->fd, POLLIN, 0 }, 1, (int)(end_ms - now_ms));
}

/* Linux 6.15 keeps the status of a reaped process for its pidfds. */
static bool status_from_pidfd(int pid_fd, int *status)
{
	enum { INFO_EXIT = 1 << 3 };
	struct {
		uint64_t mask, cgroup;
		uint32_t ids[11];
		int32_t exit_code;
	} info = { .mask = INFO_EXIT };
	if (ioctl(pid_fd, _IOWR(0xff, 11, info), &info) != 0 || !(info.mask & INFO_EXIT))
		return false;
	*status = info.exit_code;
	return true;
}

bool process_watch_wait_status(const struct process_watch *watch, int *status)
{
	AUTO_CLOSE int opened_fd = watch->is_timer ? -1 : open_stat(watch->pid);
	struct buffer stat = { .bytes = (char[STAT_BYTES]){ 0 } };
	if (read_stat(watch->is_timer ? watch->stat_fd : opened_fd, &stat) &&
	    *proc_stat_field(&stat, PROC_STAT_STATE) == 'Z') {
		*status = (int)strtol(proc_stat_field(&stat, PROC_STAT_EXIT_CODE), NULL, 10);
		/* It also reads as 0 without permission. */
		if (*status)
			return true;
	}
	return !watch->is_timer && status_from_pidfd(watch->fd, status);
}
