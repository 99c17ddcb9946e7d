#include "common/symbols/code_files.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/process/live_thread.h"
#include "common/process/proc_files.h"
#include "common/process/process_maps.h"
#include "common/process/threads.h"

#define NS_PER_S INT64_C(1000000000)

enum { FOLDER_FLAGS = O_PATH | O_DIRECTORY | O_CLOEXEC };

static int64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void read_start_time(struct code_files *files)
{
	AUTO(buffer_deinit) struct buffer stat = { 0 };
	if (!proc_read(files->pid, "stat", &stat))
		return;
	int64_t ticks = strtoll(proc_stat_field(&stat, PROC_STAT_START_TICKS), NULL, 10);
	int64_t age_ns = clock_ns(CLOCK_BOOTTIME) - ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
	files->start_ns = MAX(clock_ns(CLOCK_MONOTONIC) - age_ns, 1);
	files->start_unix_ns = clock_ns(CLOCK_REALTIME) - age_ns;
}

/* A link would be followed from our root, which is right only if the process has the same. */
static int open_tmp(pid_t tid)
{
	struct stat theirs, ours;
	bool shares_root = stat(proc_path(tid, "root").text, &theirs) == 0 && stat("/", &ours) == 0 &&
			   stat_is_same_file(&theirs, &ours);
	return open(proc_path(tid, "root/tmp").text, FOLDER_FLAGS | (shares_root ? 0 : O_NOFOLLOW));
}

void code_files_init(struct code_files *files, pid_t pid)
{
	struct thread_status status;
	*files = (struct code_files){ .pid = pid, .tmp_fd = -1, .uids = { (uid_t)-1, (uid_t)-1 } };
	if (!thread_status_read(pid, &status))
		return;
	snprintf(files->names[CODE_LOG_PERF_MAP], sizeof *files->names, "perf-%d.map", status.inner_tid);
	snprintf(files->names[CODE_LOG_JITDUMP], sizeof *files->names, "jit-%d.dump", status.inner_tid);
	files->uids[0] = files->uids[1] = status.uids[1];
	THROUGH_LIVE_THREAD (tid, pid)
		if ((files->tmp_fd = open_tmp(tid)) >= 0)
			break;
	read_start_time(files);
}

void code_files_deinit(struct code_files *files)
{
	cleanup_close(&files->tmp_fd);
}

static bool is_acceptable(struct code_files *files, enum code_log_format format, const struct stat *status)
{
	/* Files are stamped by a coarser clock, and on some file systems in whole seconds. */
	int64_t slack_ns = status->st_mtim.tv_nsec ? NS_PER_S / 50 : NS_PER_S;
	const char **problem = &files->problems[format];
	if (!S_ISREG(status->st_mode))
		*problem = "it is not a regular file";
	else if (status->st_uid != files->uids[0] && status->st_uid != files->uids[1])
		*problem = "it belongs to another user than the process";
	else if ((__int128)status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec + slack_ns <
		 files->start_unix_ns)
		*problem = "it is older than the process";
	else
		*problem = NULL;
	return !*problem;
}

/* What has been opened may not be what was looked at. */
static int keep_if_acceptable(struct code_files *files, enum code_log_format format, int fd, struct stat *status)
{
	if (fd < 0)
		files->problems[format] = "it cannot be opened";
	else if (fstat(fd, status) != 0 || !is_acceptable(files, format, status))
		cleanup_close(&fd);
	return fd;
}

/* Looks before opening, since opening a device can have effects. */
static int open_unless_known(struct code_files *files, enum code_log_format format, int folder_fd, struct stat *known)
{
	struct stat status;
	const char *name = files->names[format];
	if (folder_fd < 0 || fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    stat_is_same_file(&status, known) || !is_acceptable(files, format, &status))
		return -1;
	int fd = openat(folder_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	if ((fd = keep_if_acceptable(files, format, fd, &status)) >= 0)
		*known = status;
	return fd;
}

int code_files_open_new_map(struct code_files *files)
{
	return open_unless_known(files, CODE_LOG_PERF_MAP, files->tmp_fd, &files->opened_map);
}

int code_files_search_jitdump(struct code_files *files)
{
	AUTO(process_maps_deinit) struct process_maps maps = { 0 };
	struct thread_status thread;
	struct error ignored;
	struct stat status = { 0 };
	if (thread_status_read(process_live_thread(files->pid), &thread))
		files->uids[1] = thread.uids[1];
	process_maps_read(&maps, files->pid, &ignored);
	const struct mapping *dump = NULL;
	/* A program maps its jitdump, which may be anywhere, so that perf can find it. */
	for (size_t i = 0; i < maps.mappings.count; i++) {
		const char *name = path_base_name(maps.mappings.items[i].path);
		files->is_jvm |= strncmp(name, "libjvm.so", strlen("libjvm.so")) == 0;
		if (*name && strcmp(name, files->names[CODE_LOG_JITDUMP]) == 0)
			dump = &maps.mappings.items[i];
	}
	if (dump)
		return keep_if_acceptable(files, CODE_LOG_JITDUMP, mapping_open_file(files->pid, dump), &status);
	AUTO_CLOSE int current_folder_fd = process_open_link(files->pid, "cwd", FOLDER_FLAGS);
	int fd = open_unless_known(files, CODE_LOG_JITDUMP, current_folder_fd, &status);
	return fd >= 0 ? fd : open_unless_known(files, CODE_LOG_JITDUMP, files->tmp_fd, &status);
}
