/* With -gsplit-dwarf the program keeps only a skeleton of each unit, and the functions are in a .dwo file. */
#pragma once

#include "collector/symbols/debug_unit.h"
#include "collector/symbols/file_search.h"

/* The unit that belongs to a skeleton in `elf`, or NULL with the reason in `missing`. */
struct debug_unit *split_unit_open(struct debug_unit *skeleton, struct file_search *search, const struct elf_file *elf,
				   struct error *missing);
