/* The memory map of a process, from /proc/PID/maps or smaps. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/memory.h"
#include "common/process/proc_files.h"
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

/* The link under /proc that leads to a mapping's file. Only its start and end count. */
struct proc_path mapping_link(pid_t tid, const struct mapping *mapping);

/* The path of the file that is mapped from exactly that start to that end, which the caller frees. NULL if the mapping
 * has been split or merged. Unlike reading the map, this takes no longer in a larger process. */
char *mapping_read_path(pid_t pid, const struct mapping *mapping);
