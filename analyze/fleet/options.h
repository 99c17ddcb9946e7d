/* The command line of heaptrack-export. */
#pragma once

#include "analyze/pprof/limits.h"

typedef ARRAY(const char *) label_list;

/* Strings are borrowed from the arguments, and NULL where not given. */
struct export_options {
	const char *path;
	const char *push_url, *service, *tenant, *credentials_path, *ca_path;
	label_list labels; /* Each is KEY=VALUE. */
	uint64_t every_ms, pid, run_id;
	const char *listen_address;
	struct pprof_limits limits;
	bool from_start, by_pid, check, quiet, help, version;
};

/* The options are to be released whether or not this succeeds. */
bool export_options_parse(struct export_options *options, int argc, char **argv, struct error *err);
void export_options_deinit(struct export_options *options);

void export_options_help(FILE *out);
