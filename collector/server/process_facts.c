#include "collector/server/process_facts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/process/pid_namespace.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

enum { KERNEL_FLAG_FORKED_WITHOUT_EXEC = 0x40 };

/* The name that it was called by, unless that says nothing: /proc/self/exe, or a title that a server gave itself. */
static const char *called_name(pid_t pid, struct buffer *arguments)
{
	if (!proc_read(pid, "cmdline", arguments))
		return NULL;
	const char *name = path_base_name(arguments->bytes);
	name += *name == '-';
	return *name && strcmp(name, "exe") != 0 && !strpbrk(arguments->bytes, " :") ? name : NULL;
}

void process_program_name(pid_t pid, char *name, size_t size)
{
	pid_t tid = process_live_thread(pid);
	AUTO(buffer_deinit) struct buffer arguments = { 0 };
	char path[PATH_MAX] = "";
	const char *found = called_name(tid, &arguments);
	if (!found)
		found = readlink(proc_path(tid, "exe").text, path, sizeof path - 1) > 0 ? path_base_name(path)
											: "process";
	const char *deleted = strstr(found, " (deleted)");
	snprintf(name, size, "%.*s", (int)(deleted ? (size_t)(deleted - found) : strlen(found)), found);
	for (char *letter = name; *letter; letter++)
		if (*letter == '/' || (unsigned char)*letter < ' ' || (letter == name && *letter == '.'))
			*letter = '_';
}

void process_command_line(pid_t pid, struct buffer *line)
{
	proc_read(process_live_thread(pid), "cmdline", line);
	while (line->length && !line->bytes[line->length - 1])
		line->length--;
	for (size_t i = 0; i < line->length; i++)
		if (!line->bytes[i])
			line->bytes[i] = ' ';
}

pid_t process_parent(pid_t pid)
{
	AUTO(buffer_deinit) struct buffer stat = { 0 };
	return proc_read(pid, "stat", &stat)
		       ? pid_from_proc((pid_t)strtol(proc_stat_field(&stat, PROC_STAT_PARENT), NULL, 10))
		       : 0;
}

bool process_is_plain_fork(pid_t pid)
{
	AUTO(buffer_deinit) struct buffer stat = { 0 };
	return !proc_read(pid, "stat", &stat) ||
	       (strtoul(proc_stat_field(&stat, PROC_STAT_FLAGS), NULL, 10) & KERNEL_FLAG_FORKED_WITHOUT_EXEC);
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

bool process_wait_status(pid_t pid, int pid_fd, int *status)
{
	AUTO(buffer_deinit) struct buffer stat = { 0 };
	if (proc_read(pid, "stat", &stat) && *proc_stat_field(&stat, PROC_STAT_STATE) == 'Z') {
		*status = (int)strtol(proc_stat_field(&stat, PROC_STAT_EXIT_CODE), NULL, 10);
		/* It also reads as 0 without permission. */
		if (*status)
			return true;
	}
	return status_from_pidfd(pid_fd, status);
}
