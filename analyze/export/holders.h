/* Finds in a heap graph what holds the blocks of a profile's sites. The two know each other's stacks only as text. */
#pragma once

#include "analyze/profile/profile.h"
#include "common/base/error.h"

/* Blocks of one site that a root reaches by like steps. */
struct holding_path {
	uint32_t site;
	uint64_t bytes, blocks;
	ARRAY(char *) steps; /* From the root down to the block. */
};

/* For the sites that hold most, their largest paths. Those of one site are together, largest first. */
struct holding_paths {
	ARRAY(struct holding_path) list;
	size_t sites_left_out;
};

/* Fills empty paths from a graph file, which must be of the same recording. */
bool holding_paths_load(struct holding_paths *paths, const struct profile *profile, const char *graph_path,
			struct error *err);
void holding_paths_deinit(struct holding_paths *paths);
