/* The command line of heaptrack-replay. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "analyze/replay/allocator.h"

struct replay_options {
	const char *path;
	struct allocators allocators;
	unsigned runs;
	uint64_t touch_bytes;
	bool json, quiet, help, version;
};

void replay_options_help(FILE *out);

bool replay_options_parse(struct replay_options *options, int argc, char **argv, struct error *err);
void replay_options_deinit(struct replay_options *options);
