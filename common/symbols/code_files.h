/* Finds a process's perf map and jitdump, under its own root folder and by the pid that it knows itself by.
 *
 * Anyone can put a file in /tmp, and we may have more rights than the process. So only a regular file of the process's
 * own user is opened, and no symbolic link to it is followed. A file that is older than the process was left by another
 * with the same pid. Not thread-safe. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "common/symbols/code_log.h"

struct code_files {
	pid_t pid; /* As /proc numbers it. */
	char names[CODE_LOG_FORMAT_COUNT][32];
	int tmp_fd;        /* Held, since some maps are written only as the process ends. */
	uid_t uids[2];     /* Its effective user at first, and at the latest search. */
	uint64_t start_ns; /* Of the process, on the monotonic clock, or earlier. */
	int64_t start_unix_ns;
	bool is_jvm;
	struct stat opened_map;
	const char *problems[CODE_LOG_FORMAT_COUNT]; /* Why a file that is there has not been opened. */
};

/* Call it while the process is alive, or nothing will be found. */
void code_files_init(struct code_files *files, pid_t pid);
void code_files_deinit(struct code_files *files);

/* A descriptor if there is a map that has not been given before, or else -1. It takes one system call to find none. */
int code_files_open_new_map(struct code_files *files);

/* A descriptor, or -1. This reads the process's mappings, and also brings `uids` and `is_jvm` up to date. */
int code_files_search_jitdump(struct code_files *files);
