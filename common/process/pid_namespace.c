#include "common/process/pid_namespace.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/memory.h"
#include "common/process/new_calls.h"
#include "common/process/proc_files.h"

enum { MOST_LEVELS = 33, FILE_LIMIT_BYTES = 1 << 20 };

/* Reads the ids on a file's line, which are a process's in /proc's namespace and in each one further in. */
static size_t read_ids(const char *path, const char *key, pid_t ids[MOST_LEVELS])
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	char *rest = read_file(path, FILE_LIMIT_BYTES, &text) ? strstr(text.bytes, key) : NULL;
	size_t count = 0;
	for (rest = rest ? rest + strlen(key) : ""; *rest == '\t' && count < MOST_LEVELS; count++)
		ids[count] = (pid_t)strtol(rest, &rest, 10);
	return count;
}

/* How many namespaces ours lies below that of /proc. */
static size_t own_level(void)
{
	static _Atomic size_t known_count;
	pid_t ids[MOST_LEVELS];
	if (!known_count)
		known_count = read_ids("/proc/self/status", "\nNSpid:", ids) ?: 1;
	return known_count - 1;
}

bool proc_is_ours(struct error *err)
{
	return own_level() == 0 ||
	       fail(err, "/proc belongs to another pid namespace; mount this one's, as unshare --mount-proc does");
}

/* Whether our namespace is the one that lies so many levels above that of a process. */
static bool is_below_us(pid_t proc_pid, size_t levels)
{
	AUTO_CLOSE int fd = open(proc_path(proc_pid, "ns/pid").text, O_RDONLY | O_CLOEXEC);
	for (; levels && fd >= 0; levels--) {
		AUTO_CLOSE int inner_fd = fd;
		fd = ioctl(inner_fd, NS_GET_PARENT);
	}
	struct stat ours, theirs;
	return fd >= 0 && fstat(fd, &theirs) == 0 && stat("/proc/self/ns/pid", &ours) == 0 &&
	       ours.st_ino == theirs.st_ino;
}

/* Without pidfds, every process has to be looked at. Namespaces beside ours use the same ids. */
static pid_t search_proc(pid_t pid)
{
	size_t level = own_level();
	AUTO_CLOSEDIR DIR *processes = opendir("/proc");
	for (const struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t ids[MOST_LEVELS], proc_pid = (pid_t)strtol(entry->d_name, NULL, 10);
		size_t count = proc_pid ? read_ids(proc_path(proc_pid, "status").text, "\nNSpid:", ids) : 0;
		if (count > level && ids[level] == pid && is_below_us(proc_pid, count - 1 - level))
			return proc_pid;
	}
	return 0;
}

pid_t pid_in_proc(pid_t pid)
{
	if (own_level() == 0)
		return pid;
	AUTO_CLOSE int pid_fd = new_calls_open_pidfd(pid);
	if (pid_fd < 0)
		return errno == ESRCH ? 0 : search_proc(pid);
	AUTO_FREE char *path = must_format("/proc/self/fdinfo/%d", pid_fd);
	pid_t ids[MOST_LEVELS];
	return read_ids(path, "\nPid:", ids) && ids[0] > 0 ? ids[0] : 0;
}

pid_t pid_from_proc(pid_t proc_pid)
{
	size_t level = own_level();
	pid_t ids[MOST_LEVELS] = { proc_pid };
	return level == 0 || read_ids(proc_path(proc_pid, "status").text, "\nNSpid:", ids) > level ? ids[level] : 0;
}
