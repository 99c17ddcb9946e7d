/* The memory map of a process, from /proc/PID/maps or smaps. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/memory.h"
#include "common/process/ranges.h"

struct mapping {
	uint64_t start, end, offset, inode;
	uint64_t resident_bytes, anonymous_bytes, swapped_bytes; /* Only from smaps. */
	bool readable, writable, executable, shared;
	bool device;        /* Reading it may have side effects. Only from smaps. */
	bool wiped_on_fork; /* Only from smaps. */
	char *path;         /* Empty for anonymous memory. */
};

/* In rising order of address. Empty when zeroed. */
struct process_maps {
	ARRAY(struct mapping) mappings;
};

void process_maps_deinit(struct process_maps *maps);

bool process_maps_read(struct process_maps *maps, pid_t pid, struct error *err);

/* Also fills in the usage, which takes time in proportion to the resident size. */
bool process_maps_read_usage(struct process_maps *maps, pid_t pid, struct error *err);

/* The mapping that holds the address, or NULL. */
const struct mapping *process_maps_find(const struct process_maps *maps, uint64_t address);

/* All of the stack that the first thread began with, or an empty range. */
struct range process_maps_first_stack(const struct process_maps *maps);

/* A descriptor for the very file that the process has mapped there, or -1. */
int mapping_open_file(pid_t pid, const struct mapping *mapping);

/* Finds the path alone of a file that is mapped at exactly the pages of this range, in a time that does not grow with
 * the map. It may fail where the map would tell. The caller frees the mapping's path. */
bool process_find_file_mapping(pid_t pid, struct range range, struct mapping *mapping);
