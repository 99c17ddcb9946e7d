/* The file that -o names. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* Expands %p and %h and adds .zst. Without a pattern it gives the default name. The caller frees it. */
char *output_file_name(const char *pattern, const char *program, pid_t pid);

/* Makes folders as needed, and refuses a file that another heaptrack is writing. What the file holds stays until the
 * collector has something to put there. Returns the descriptor or -1. */
int output_file_open(const char *name, bool is_private, bool *created, struct error *err);

/* The caller frees it. */
char *absolute_path(const char *path);

/* For a file that is written only at the end, so that a long run does not end in failing to create it. */
bool output_file_check(const char *path, struct error *err);
