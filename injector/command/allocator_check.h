/* Refuses a program whose built-in allocator cannot be hooked, before anything has been done to it. */
#pragma once

#include <sys/stat.h>

#include "injector/command/options.h"

/* `pid` is that of a running process, or 0. The error speaks of the program as `name`. */
bool allocator_check(const struct options *options, const char *path, pid_t pid, const char *name, struct error *err);

/* Whether the latest program has a built-in allocator, whose code the library is to change. */
bool allocator_check_found_one(void);

/* The latest file that had no allocator, so that the collector need not search it again. Zeroes if there is none. */
struct stat allocator_check_plain_program(void);
