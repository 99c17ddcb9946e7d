#include "common/process/ranges.h"

#include <stdlib.h>

#include "common/base/macros.h"

void ranges_deinit(struct ranges *ranges)
{
	free(ranges->list.items);
	*ranges = (struct ranges){ 0 };
}

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end)
{
	if (start < end)
		*ARRAY_APPEND(&ranges->list) = (struct range){ start, end };
}

void ranges_add_all(struct ranges *ranges, const struct ranges *others)
{
	for (size_t i = 0; i < others->list.count; i++)
		*ARRAY_APPEND(&ranges->list) = others->list.items[i];
}

int compare_range_starts(const void *left, const void *right)
{
	return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

void ranges_settle(struct ranges *ranges)
{
	if (!ranges->list.count)
		return;
	struct range *items = ranges->list.items;
	ARRAY_SORT(&ranges->list, compare_range_starts);
	size_t last = 0;
	for (size_t i = 1; i < ranges->list.count; i++) {
		if (items[i].start <= items[last].end)
			items[last].end = MAX(items[last].end, items[i].end);
		else
			items[++last] = items[i];
	}
	ranges->list.count = last + 1;
}

static size_t first_ending_after(const struct ranges *ranges, uint64_t address)
{
	return ARRAY_PARTITION_POINT(&ranges->list, item->end <= address);
}

uint64_t ranges_next_inside(const struct ranges *ranges, uint64_t address)
{
	size_t next = first_ending_after(ranges, address);
	return next < ranges->list.count ? MAX(address, ranges->list.items[next].start) : UINT64_MAX;
}

bool ranges_contain(const struct ranges *ranges, uint64_t address)
{
	return address != UINT64_MAX && ranges_next_inside(ranges, address) == address;
}

bool ranges_next_outside(const struct ranges *ranges, struct range *rest, struct range *part)
{
	size_t next = first_ending_after(ranges, rest->start);
	if (next < ranges->list.count && ranges->list.items[next].start <= rest->start)
		rest->start = ranges->list.items[next++].end;
	if (rest->start >= rest->end)
		return false;
	*part = *rest;
	if (next < ranges->list.count)
		part->end = MIN(rest->end, ranges->list.items[next].start);
	rest->start = part->end;
	return true;
}
