#include "preload/unwind/readable.h"

#include "common/protocol/wire.h"
#include "preload/platform/system.h"

/* An address further from the window than this is taken to be on another stack. */
enum { WINDOW_REACH_BYTES = 16 * WIRE_PAGE_BYTES };

static bool is_readable(struct readable_pages *pages, uintptr_t address)
{
	uintptr_t page_end = address | (WIRE_PAGE_BYTES - 1);
	uintptr_t *known = &pages->page_ends[address / WIRE_PAGE_BYTES % ARRAY_LENGTH(pages->page_ends)];
	if (*known != page_end && !system_is_readable(address))
		return false;
	*known = page_end;
	return true;
}

static bool all_readable(struct readable_pages *pages, uintptr_t start, uintptr_t end)
{
	if (end - start > WINDOW_REACH_BYTES)
		return false;
	while (start < end && is_readable(pages, start))
		start += WIRE_PAGE_BYTES;
	return start >= end;
}

void readable_move_window(struct readable_pages *pages, uintptr_t address)
{
	enum { LAST_WORD = sizeof(uintptr_t) - 1 };
	uintptr_t start = ALIGN_DOWN(address, WIRE_PAGE_BYTES), end = start + WIRE_PAGE_BYTES - LAST_WORD;
	if (readable_window_holds(pages, address))
		return;
	if (start < pages->window_start && all_readable(pages, start, pages->window_start)) {
		pages->window_start = start;
	} else if (pages->window_end && end >= pages->window_end &&
		   all_readable(pages, pages->window_end + LAST_WORD, end + LAST_WORD)) {
		pages->window_end = end;
	} else {
		bool readable = is_readable(pages, address);
		pages->window_start = readable ? start : 0;
		pages->window_end = readable ? end : 0;
	}
}

bool readable_load(struct readable_pages *pages, uintptr_t address, uintptr_t *value)
{
	if (address % sizeof *value || !is_readable(pages, address))
		return false;
	*value = *(const uintptr_t *)address;
	return true;
}
