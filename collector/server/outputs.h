/* Where recordings go: NAME.zst for the first process, and NAME.children/PROGRAM.PID.zst for the others. */
#pragma once

#include "common/base/error.h"
#include "common/protocol/control.h"

/* Empties the first process's file, and removes the children of the recording that it held. */
bool outputs_begin(const struct control_settings *settings, int fd, struct error *err);

/* Makes a file with a name of its own, and returns its descriptor or -1. The caller frees `path`. Thread-safe. */
int outputs_open_child(const struct control_settings *settings, const char *program, pid_t pid, char **path,
		       struct error *err);

/* Moves the first process's file among the children, and returns the descriptor of a new one or -1. */
int outputs_pass_on(const struct control_settings *settings, const char *program, pid_t pid, char **moved_path,
		    struct error *err);
