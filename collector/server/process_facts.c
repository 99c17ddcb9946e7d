#include "collector/server/process_facts.h"

#include <fcntl.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/process/live_thread.h"
#include "common/process/pid_namespace.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

enum { KERNEL_FLAG_FORKED_WITHOUT_EXEC = 0x40 };

static bool read_arguments(pid_t pid, struct buffer *arguments)
{
	THROUGH_LIVE_THREAD (tid, pid)
		if (proc_read(tid, "cmdline", arguments) && arguments->length)
			return true;
	return false;
}

static const char *read_file_name(pid_t pid, char path[static PATH_MAX])
{
	THROUGH_LIVE_THREAD (tid, pid)
		if (readlink(proc_path(tid, "exe").text, path, PATH_MAX - 1) > 0)
			return path_base_name(path);
	return "process";
}

/* A server's title says what it was called by if it starts with the name that the kernel has. */
static const char *name_in_title(pid_t pid, char *title)
{
	enum { KERNELS_NAME_LENGTH = 15 };
	struct thread_status status;
	title[strcspn(title, " :")] = '\0';
	const char *name = path_base_name(title);
	if (!*name || !thread_status_read(pid, &status))
		return NULL;
	return strncmp(name, status.name, KERNELS_NAME_LENGTH) == 0 ? name : NULL;
}

/* The name that it was called by, unless that says nothing, as /proc/self/exe does. */
static const char *called_name(pid_t pid, struct buffer *arguments)
{
	if (!read_arguments(pid, arguments))
		return NULL;
	const char *name = strpbrk(arguments->bytes, " :") ? name_in_title(pid, arguments->bytes)
							   : path_base_name(arguments->bytes);
	if (!name)
		return NULL;
	name += *name == '-';
	return *name && strcmp(name, "exe") != 0 ? name : NULL;
}

void process_program_name(pid_t pid, char *name, size_t size)
{
	AUTO(buffer_deinit) struct buffer arguments = { 0 };
	char path[PATH_MAX] = "";
	const char *found = called_name(pid, &arguments) ?: read_file_name(pid, path);
	const char *deleted = strstr(found, " (deleted)");
	snprintf(name, size, "%.*s", (int)(deleted ? (size_t)(deleted - found) : strlen(found)), found);
	for (char *letter = name; *letter; letter++)
		if (*letter == '/' || (unsigned char)*letter < ' ' || (letter == name && *letter == '.'))
			*letter = '_';
}

void process_command_line(pid_t pid, struct buffer *line)
{
	read_arguments(pid, line);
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
