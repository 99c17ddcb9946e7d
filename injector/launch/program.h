/* Finds the program that is to be launched, and replaces the calling process with it. */
#pragma once

#include "injector/command/options.h"

struct executable {
	const char *path;
	bool is_for_musl;
};

/* Searches PATH as a shell does. Returns a path that the caller frees, or NULL with errno set. */
char *find_program(const char *name);

/* Prints the cause, and returns the exit status that a shell would give. */
int explain_cannot_run(const char *name, int error);

/* Runs it with the library preloaded. Returns only if that fails, with errno set. */
void exec_program(const struct options *options, const struct executable *executable, const char *library_path,
		  const char *session_id);

/* Prints the cause, and returns heaptrack's exit status. With --best-effort, it runs the program unrecorded instead. */
int give_up_recording(const struct options *options, const char *path, const struct error *cause);
