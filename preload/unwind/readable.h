/* Unwind tables can be wrong or absent, so a walk reads only pages that the kernel has called readable. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/macros.h"

/* One thread's, and empty when zeroed. */
struct readable_pages {
	/* A run of pages around the stack pointer. A word at any address in it can be read. */
	uintptr_t window_start, window_end;
	uintptr_t page_ends[128];
};

ALWAYS_INLINE bool readable_window_holds(const struct readable_pages *pages, uintptr_t address)
{
	return address - pages->window_start < pages->window_end - pages->window_start;
}

/* Stretches the window to the address, or starts it afresh there. It is empty if the address cannot be read. */
void readable_move_window(struct readable_pages *pages, uintptr_t address);

/* Fails also for a word that is not aligned. */
bool readable_load(struct readable_pages *pages, uintptr_t address, uintptr_t *value);
