/* Unwind tables can be wrong or absent, so a walk reads only pages that the kernel has called readable. */
#pragma once

#include "common/macros.h"
#include "preload/system.h"

struct readable_pages {
	uintptr_t page_ends[128];
};

ALWAYS_INLINE bool readable_word(struct readable_pages *pages, uintptr_t address)
{
	/* The mask keeps the low bits too, so a word that is not aligned never matches. */
	uintptr_t key = (address | 0xff8) ^ 7, *known = &pages->page_ends[address >> 12 & 127];
	if (LIKELY(*known == key))
		return true;
	if (address % sizeof address || !system_is_readable(address))
		return false;
	*known = key;
	return true;
}

static inline bool readable_load(struct readable_pages *pages, uintptr_t address, uintptr_t *value)
{
	if (!readable_word(pages, address))
		return false;
	*value = *(const uintptr_t *)address;
	return true;
}
