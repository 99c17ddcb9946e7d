#include "common/live_thread.h"

#include <stdbool.h>

#include "common/cleanup.h"

static bool has_files(pid_t tid)
{
	char path[32], first;
	snprintf(path, sizeof path, "/proc/%d/root", tid);
	return readlink(path, &first, sizeof first) > 0;
}

pid_t process_live_thread(pid_t pid)
{
	if (has_files(pid))
		return pid;
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/task", pid);
	AUTO_CLOSEDIR DIR *folder = opendir(path);
	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (entry->d_name[0] != '.' && has_files(atoi(entry->d_name)))
			return atoi(entry->d_name);
	return pid;
}
