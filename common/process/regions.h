/* Sorts the private memory of a running process by what it is for, from its memory map alone.
 *
 * The kernel names only the main stack and the break heap, so the others are told by their shapes. */
#pragma once

#include "common/process/process_maps.h"
#include "common/process/ranges.h"

enum region {
	REGION_ARENAS,   /* The break heap, and the heaps of glibc's other arenas. */
	REGION_MAPPINGS, /* What the program mapped itself, with its changes to private mappings of files. */
	REGION_STATIC,   /* The data of the program and its libraries. */
	REGION_STACKS,
	REGION_UNNAMED, /* glibc's large blocks, other allocators' heaps, and mappings that were not recorded. */
	REGION_COUNT
};

/* Empty when zeroed. */
struct regions {
	struct ranges of[REGION_COUNT];
	bool has_other_allocator; /* The library of a known one is loaded. */
};

/* `own_mappings` are the program's, and must be settled. */
void regions_find(struct regions *regions, pid_t pid, const struct process_maps *maps,
		  const struct ranges *own_mappings);
void regions_deinit(struct regions *regions);
