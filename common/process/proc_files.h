/* The files under /proc/PID, and the fields in them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/buffer.h"

/* Returned by value, so that `proc_path(pid, "exe").text` can be an argument. */
struct proc_path {
	char text[64];
};

struct proc_path proc_path(pid_t pid, const char *name);

/* Appends the file, and a NUL outside `length`. One above 1 MiB is EFBIG. */
bool proc_read(pid_t pid, const char *name, struct buffer *contents);

/* Fields of the file `stat`, numbered as in proc(5). */
enum proc_stat_field {
	PROC_STAT_STATE = 3,
	PROC_STAT_PARENT = 4,
	PROC_STAT_FLAGS = 9,
	PROC_STAT_CHILDREN_FAULTS = 11,
	PROC_STAT_THREADS = 20,
	PROC_STAT_START_TICKS = 22,
	PROC_STAT_EXIT_CODE = 52
};

/* The text from that field on; empty if there is none. */
const char *proc_stat_field(const struct buffer *stat, enum proc_stat_field field);

/* The size on a line such as "VmRSS: 12 kB", of `status` or /proc/meminfo. The key includes the colon. */
uint64_t proc_size_bytes(const struct buffer *contents, const char *key, uint64_t if_absent);
