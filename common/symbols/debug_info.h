/* What a module's DWARF says about an address. Only the units that are asked about are read. */
#pragma once

#include "common/symbols/debug_unit.h"
#include "common/symbols/file_search.h"
#include "common/symbols/range_index.h"
#include "common/symbols/split_unit.h"

struct frame_list {
	ARRAY(struct source_frame) frames;
};

struct debug_info {
	struct debug_file *file;
	struct split_units split_units;
	bool damaged;
	struct error missing; /* A further file that is needed and was not found. */

	struct range_index units;     /* To unit offsets. */
	struct pair_map listed_units; /* Those that .debug_aranges covers. */
	bool unlisted_units_added;
};

/* Borrows the search and the file. */
void debug_info_init(struct debug_info *info, struct file_search *search, const struct elf_file *elf);

/* Appends frames with names as they are stored, the innermost first. Their strings live as long as `info`. */
void debug_info_find(struct debug_info *info, uint64_t address, struct frame_list *out);
