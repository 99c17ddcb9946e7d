/* With -gsplit-dwarf the program keeps only a skeleton of each unit. The functions are in a .dwo file, or in a .dwp
 * package of those. */
#pragma once

#include "common/symbols/debug_unit.h"
#include "common/symbols/file_search.h"

/* Starts zeroed but for the first two. */
struct split_units {
	struct file_search *search;
	const struct elf_file *elf; /* Has the skeletons. */
	bool package_sought;
	struct debug_file *package;
	struct section package_index;
};

/* The unit that belongs to a skeleton, or NULL with the reason in `missing`. */
struct debug_unit *split_units_open(struct split_units *units, struct debug_unit *skeleton, struct error *missing);
