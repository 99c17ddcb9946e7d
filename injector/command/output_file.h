/* Names and opens the file that -o asks for, before the program starts, so that a bad path costs no run. */
#pragma once

#include <sys/types.h>

#include "injector/command/options.h"

/* Whether the name stands for a device, a FIFO or an open descriptor, and not for a file that could be made. */
bool output_is_stream(const char *name);

/* Expands %p and %h, and adds .zst unless that gives a stream. Without a pattern it gives the default name. The caller
 * frees it. */
char *output_file_name(const char *pattern, const char *program, pid_t pid);

/* The same for the folder of --rotate, which gets no extension. The default has no pid, so that a restart adds to it.
 */
char *output_folder_name(const char *pattern, const char *program, pid_t pid);

/* Makes that folder unless it exists, and checks that files can be made in it. */
bool output_folder_prepare(const char *name, struct error *err);

/* The folder for the other processes' recordings: beside NAME.zst, and otherwise as for the default name. For
 * /dev/null it is empty, as they are discarded too. The caller frees it. */
char *output_children_name(const char *name, const char *program, pid_t pid);

/* Makes folders as needed, and refuses a file that another heaptrack is writing. What the file holds stays until the
 * collector has something to put there. Returns the descriptor or -1. A signal, even a blocked one, ends the wait for
 * a FIFO's reader, and is then stored in `ending_signal`. */
int output_file_open(const char *name, const struct options *options, bool *created, int *ending_signal,
		     struct error *err);

/* The caller frees it. */
char *absolute_path(const char *path);

/* For a file that is written only at the end, so that a long run does not end in failing to create it. */
bool output_file_check(const char *path, struct error *err);
