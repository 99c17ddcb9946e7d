#pragma once

#include <stdint.h>

#include "analyze/replay/allocator.h"

struct replay_options {
	const char *path;
	struct allocators allocators;
	unsigned runs;
	uint64_t touch_bytes;
	bool json, quiet, help, version;
};

extern const char replay_help[];

bool replay_options_parse(struct replay_options *options, int argc, char **argv, struct error *err);
void replay_options_deinit(struct replay_options *options);
