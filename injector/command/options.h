/* The command line of heaptrack: what it is asked to do, and how. Parsing also refuses options that do not go together.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "common/base/error.h"

enum action { ACTION_LAUNCH, ACTION_ATTACH, ACTION_ANALYZE, ACTION_INTERPRET, ACTION_HELP, ACTION_VERSION };

/* heaptrack's own exit statuses. */
enum { EXIT_USAGE = 2, EXIT_RECORDING_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Strings are borrowed from the arguments, and NULL where not given. */
struct options {
	enum action action;
	char **command; /* The program and its arguments, or what follows --analyze. */
	pid_t pid;
	const char *output, *interpret_path, *graph_path;
	const char *sysroot, *debug_paths, *extra_paths;
	uint64_t sample_bytes, duration_ms, debuginfod_ms;
	enum { UNWIND_CACHED, UNWIND_LIBUNWIND } unwind;
	enum { TRANSPORT_SHARED, TRANSPORT_FIFO } transport;
	bool quiet, raw, debug, asan, no_children, native_only, python_objects, find_leaks, replayable, ignore_seccomp;
	bool help, version, analyze, unused; /* For parsing only: `action` tells the outcome. */
};

bool options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_print_help(FILE *out);
