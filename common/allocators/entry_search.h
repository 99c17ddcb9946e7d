/* Finds the entries of the allocators in a module's file, by their symbols. */
#pragma once

#include "common/allocators/allocator_role.h"
#include "common/allocators/module_code.h"
#include "common/allocators/named_entries.h"
#include "common/base/memory.h"
#include "common/symbols/lookup.h"

struct found_entry {
	const char *name;
	uint64_t address, bytes;
	struct entry_shape shape;
	bool is_named, is_well_known;
};

/* Empty when zeroed. It borrows from the file and from the named entries. */
struct found_entries {
	ARRAY(struct found_entry) entries; /* One for each address. */
	const char *allocator;             /* What to call it in a message. NULL if there is none. */
	enum allocator_role role;
	uint64_t usable_size; /* The address of malloc_usable_size, or 0. */
	uint64_t mapper;      /* A further function of the allocator's, which calls mmap; or 0. */
	struct error warning; /* Calls that will be missed, or empty. */
	struct elf_file *debug_file;
};

void found_entries_deinit(struct found_entries *found);

/* Where to look for the symbols of a stripped program. */
struct debug_places {
	const struct symbolizer_options *options;
	int root_fd; /* The process's root folder, or -1. */
};

/* Finding nothing is success. It fails if the program has an allocator of which not all entries can be had; the error
 * then completes "PROGRAM ...". */
bool entry_search_program(struct found_entries *found, const struct elf_file *file, const struct named_entries *named,
			  const struct debug_places *places, struct error *err);

/* For libc, a library that replaces malloc, or the C++ runtime. */
bool entry_search_library(struct found_entries *found, const struct elf_file *file, struct error *err);
