/* Which addresses a DWARF entry or unit covers. libdwarf's own readers walk the lists of the whole file first, and in
 * Debian 12's version fail on split units. */
#pragma once

#include "common/symbols/debug_unit.h"
#include "common/symbols/range_index.h"

/* Adds the entry's ranges with the given value. Returns whether it has any. */
bool entry_add_ranges(struct debug_unit *unit, Dwarf_Die entry, struct range_index *index, uint64_t value);

/* Adds the ranges of .debug_aranges with the offsets of their units, and enters those offsets in `listed`. */
void debug_file_add_listed_units(struct debug_file *file, struct range_index *index, struct pair_map *listed);
