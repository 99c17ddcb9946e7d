/* The addresses where modules have been unloaded. It may hold more than those, but never forgets one. Any thread may
 * ask, and one at a time may add. Empty when zeroed. */
#pragma once

#include <stdatomic.h>

#include "preload/platform/system.h"

enum { UNLOADED_RANGES = 16 };

struct unloaded_ranges {
	_Atomic size_t count;
	struct unloaded_range {
		_Atomic uintptr_t start, end;
	} items[UNLOADED_RANGES];
};

/* Widens the nearest range if that touches the new one, or if there is no room for another. */
static inline void unloaded_ranges_add(struct unloaded_ranges *ranges, struct address_range added)
{
	struct unloaded_range *nearest = ranges->items;
	uintptr_t least_gap = UINTPTR_MAX;
	for (struct unloaded_range *range = ranges->items; range < ranges->items + ranges->count; range++) {
		uintptr_t start = MAX(added.start, (uintptr_t)range->start),
			  end = MIN(added.end, (uintptr_t)range->end);
		uintptr_t gap = start > end ? start - end : 0;
		if (gap < least_gap) {
			least_gap = gap;
			nearest = range;
		}
	}
	if (least_gap && ranges->count < UNLOADED_RANGES) {
		ranges->items[ranges->count].start = added.start;
		ranges->items[ranges->count].end = added.end;
		ranges->count++;
	} else {
		nearest->start = MIN(added.start, (uintptr_t)nearest->start);
		nearest->end = MAX(added.end, (uintptr_t)nearest->end);
	}
}

static inline bool unloaded_ranges_hold(const struct unloaded_ranges *ranges, uintptr_t address)
{
	for (size_t i = 0, count = ranges->count; i < count; i++)
		if (address >= ranges->items[i].start && address < ranges->items[i].end)
			return true;
	return false;
}
