#include "injector/launch/inherited_fds.h"

#include <fcntl.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/process/live_thread.h"
#include "common/process/pid_namespace.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

/* A program that closes its standard error just before it exits is gone by the last of these checks. */
enum { CHECK_MS = 250, MISSES_BEFORE_RELEASE = 3 };

/* The number stays taken, so that no later descriptor gets what is printed. */
static bool replace_fd(int fd, const char *path)
{
	AUTO_CLOSE int opened = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return opened >= 0 && fcntl(opened, F_SETFL, 0) == 0 && dup2(opened, fd) == fd;
}

void inherited_fds_close(void)
{
	AUTO_CLOSEDIR DIR *fds = opendir("/proc/self/fd");
	for (const struct dirent *entry; fds && (entry = readdir(fds));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
			close(fd);
	}
	for (int fd = STDIN_FILENO; fd < STDERR_FILENO; fd++)
		if (!replace_fd(fd, "/dev/null"))
			close(fd);
}

void shared_stderr_init(struct shared_stderr *shared, pid_t program)
{
	*shared = (struct shared_stderr){ .path_fd = -1, .checked_ms = monotonic_ms() };
	if (fstat(STDERR_FILENO, &shared->identity) != 0 ||
	    !(S_ISFIFO(shared->identity.st_mode) || S_ISSOCK(shared->identity.st_mode)))
		return;
	shared->proc_pid = pid_in_proc(program);
	shared->path_fd = open("/proc/self/fd/2", O_PATH | O_CLOEXEC);
}

/* Also true where that cannot be told: the program may be exiting, or may hide its descriptors. */
static bool program_has_it(const struct shared_stderr *shared)
{
	AUTO_CLOSEDIR DIR *fds = opendir(proc_path(process_live_thread(shared->proc_pid), "fd").text);
	if (!fds)
		return true;
	struct stat status;
	for (const struct dirent *entry; (entry = readdir(fds));)
		if (fstatat(dirfd(fds), entry->d_name, &status, 0) != 0 ? errno != ENOENT
									: stat_is_same_file(&status, &shared->identity))
			return true;
	return false;
}

int shared_stderr_check(struct shared_stderr *shared)
{
	if (!shared->proc_pid)
		return -1;
	if (shared->misses < MISSES_BEFORE_RELEASE && monotonic_ms() - shared->checked_ms >= CHECK_MS) {
		shared->checked_ms = monotonic_ms();
		shared->misses = program_has_it(shared) ? 0 : shared->misses + 1;
	}
	if (shared->misses < MISSES_BEFORE_RELEASE)
		return CHECK_MS;
	shared->is_released = shared->is_released || replace_fd(STDERR_FILENO, "/dev/null");
	return -1;
}

void shared_stderr_reopen(struct shared_stderr *shared)
{
	AUTO_FREE char *path = must_format("/proc/self/fd/%d", shared->path_fd);
	if (shared->is_released && !replace_fd(STDERR_FILENO, path))
		replace_fd(STDERR_FILENO, "/dev/tty");
	shared->is_released = false;
}

void shared_stderr_deinit(struct shared_stderr *shared)
{
	shared_stderr_reopen(shared);
	cleanup_close(&shared->path_fd);
}
