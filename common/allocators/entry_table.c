#include "common/allocators/entry_table.h"

#include <fnmatch.h>
#include <string.h>

#include "common/base/macros.h"
#include "common/protocol/allocator_entries.h"

#define STANDARD(name, ...) { #name, GROUP_STANDARD, __VA_ARGS__ },
#define NONSTANDARD(name, ...) { #name, GROUP_NONSTANDARD, __VA_ARGS__ },
#define OPERATOR(name, ...) { #name, GROUP_OPERATORS, __VA_ARGS__ },
#define CXX_RUNTIME(name, ...) { #name, GROUP_CXX_RUNTIME, __VA_ARGS__ },
#define JEMALLOC(name, ...) { #name, GROUP_JEMALLOC, __VA_ARGS__ },
#define TCMALLOC(name, ...) { #name, GROUP_TCMALLOC, __VA_ARGS__ },
#define MIMALLOC(name, ...) { #name, GROUP_MIMALLOC, __VA_ARGS__ },

// clang-format off
static const struct known_entry entries[] = {
	STANDARD_ENTRIES(STANDARD)
	OPERATOR_ENTRIES(OPERATOR)
	CXX_RUNTIME_ENTRIES(CXX_RUNTIME)
	JEMALLOC_ENTRIES(JEMALLOC)
	TCMALLOC_ENTRIES(TCMALLOC)
	GOOGLE_TCMALLOC_ENTRIES(TCMALLOC)
	MIMALLOC_ENTRIES(MIMALLOC)
	NONSTANDARD_ENTRIES(NONSTANDARD)
};
// clang-format on

const struct known_entry *entry_table_find(const char *name, unsigned groups)
{
	for (const struct known_entry *entry = entries; entry < entries + ARRAY_LENGTH(entries); entry++)
		if ((entry->group & groups) && entry->name[0] == name[0] && strcmp(entry->name, name) == 0)
			return entry;
	return NULL;
}

static bool matches_any(const char *name, const char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, name, 0) != 0)
		patterns++;
	return *patterns;
}

bool entry_table_lacks(const char *name)
{
	static const char *const suspects[] = { "*alloc*", "*free*", "*new*", "*delete*", "*dup*", "*memalign*", NULL };
	/* These answer questions, change settings, or make and merge whole heaps. */
	static const char *const harmless[] = {
		"*malloc_size", "*usable_size",  "*good_size",   "*nallocx",       "sallocx",        "*malloc_stats*",
		"*_new_mode",   "mi_register_*", "mi_heap_new*", "mi_heap_delete", "mi_subproc_new", "mi_wdupenv_s",
		NULL,
	};
	return matches_any(name, suspects) && !matches_any(name, harmless) && !entry_table_find(name, GROUP_ANY);
}
