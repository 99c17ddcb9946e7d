/* The command line of heaptrack: what it is asked to do, and how. Parsing also refuses options that do not go together.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/memory.h"

enum action { ACTION_LAUNCH, ACTION_ATTACH, ACTION_ANALYZE, ACTION_INTERPRET, ACTION_HELP, ACTION_VERSION };

/* heaptrack's own exit statuses. */
enum { EXIT_USAGE = 2, EXIT_RECORDING_FAILED = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct pid_list {
	ARRAY(pid_t) pids;
};

struct name_list {
	ARRAY(const char *) names;
};

/* These are passed on to heaptrack-export, which checks them. */
struct push_options {
	const char *url, *every, *service, *tenant, *credentials_path, *ca_path;
	struct name_list labels;
	char *credentials; /* From the environment; owned. */
};

/* Strings are borrowed from the arguments, and NULL where not given. */
struct options {
	enum action action;
	char **command; /* The program and its arguments, or what follows --analyze. */
	struct pid_list targets;
	struct name_list cgroups, units;
	bool tree, exec, best_effort;
	bool is_group; /* More is to be attached to than the one process of a single -p. */
	const char *output, *interpret_path, *graph_path, *hooks;
	struct push_options push;
	const char *sysroot, *debug_paths, *extra_paths;
	uint64_t sample_bytes, duration_ms, debuginfod_ms;
	uint64_t rotate_ms;
	struct keep_limits {
		uint64_t bytes, ms; /* 0 for none. */
	} keep;
	enum { UNWIND_CACHED, UNWIND_LIBUNWIND } unwind;
	enum { TRANSPORT_SHARED, TRANSPORT_FIFO } transport;
	bool quiet, raw, debug, asan, no_children, native_only, python_objects, find_leaks, replayable, ignore_seccomp;
	bool help, version, analyze, unused; /* For parsing only: `action` tells the outcome. */
};

/* Release the options whether or not this works. */
bool options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_deinit(struct options *options);

/* Whether there is to be a status line. */
bool options_show_progress(const struct options *options);

void options_print_help(FILE *out);
