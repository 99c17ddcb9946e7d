/* The lists of allocator_entries.h, for looking names up. */
#pragma once

#include "common/protocol/entry_plan.h"

/* Bits, so that they can be combined. */
enum entry_group {
	GROUP_STANDARD = 1,
	GROUP_NONSTANDARD = 2,
	GROUP_OPERATORS = 4,
	GROUP_CXX_RUNTIME = 8,
	GROUP_JEMALLOC = 16,
	GROUP_TCMALLOC = 32,
	GROUP_MIMALLOC = 64,
	GROUP_ANY = 127,
};

struct known_entry {
	char name[64];
	enum entry_group group;
	struct entry_shape shape;
};

/* NULL unless one of the groups has that name. Of two results, the one at the lower address comes first in the lists.
 */
const struct known_entry *entry_table_find(const char *name, unsigned groups);

/* Whether a function of jemalloc (without its prefix), tcmalloc or mimalloc is in no list, though its name says that it
 * allocates or frees. */
bool entry_table_lacks(const char *name);
