/* The target is the process that we attach to or scan. This module opens its memory and finds its modules, without
 * stopping it.
 *
 * An open target holds a lock, so that two heaptracks take turns. It stands for one program: after an exec, every read
 * and write fails. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/memory.h"
#include "common/process/remote/modules.h"

struct target {
	pid_t pid;
	char name[64];               /* "process 123 (redis-server)", safe to print. */
	char program_name[PATH_MAX]; /* The program's path as the process sees it, or empty. */
	char program_path[32];       /* A path by which we can open that file. It leads through `program_fd`. */
	int memory_fd, program_fd;
	struct modules modules;
};

/* A target that may be passed to target_close(). */
#define TARGET_CLOSED ((struct target){ .memory_fd = -1, .program_fd = -1 })

/* Fails with cause and remedy if a thread of the process cannot be borrowed. Waits for a program that is still
 * starting. Close the target either way. */
bool target_open(struct target *target, pid_t pid, struct error *err);

/* The same for a caller that runs nothing in the process, which may therefore be static, stopped or without glibc. */
bool target_open_any(struct target *target, pid_t pid, struct error *err);
void target_close(struct target *target);

/* False if the process has ended or called exec since it was opened. */
bool target_check_same_program(const struct target *target, struct error *err);

/* Always false. An exit or an exec can make any step fail, so this replaces the message if there has been one. */
bool target_blame_end(const struct target *target, struct error *err);

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t length);
bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t length);
