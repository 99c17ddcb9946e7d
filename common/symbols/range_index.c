#include "common/symbols/range_index.h"

#include <stdlib.h>

#include "common/process/ranges.h"

#include "common/base/macros.h"

/* Sorting costs about as much as this many scans, and most modules are asked for fewer addresses. */
enum { SCANS_BEFORE_SORTING = 64 };

void range_index_deinit(struct range_index *index)
{
	free(index->ranges.items);
	*index = (struct range_index){ 0 };
}

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value)
{
	if (start <= 1 || start >= end || start >= UINT64_MAX - 1)
		return;
	*ARRAY_APPEND(&index->ranges) = (struct indexed_range){ start, end, value, UINT64_MAX };
	index->searches = 0;
}

void range_index_remove(struct range_index *index, uint64_t value)
{
	size_t kept = 0;
	for (size_t i = 0; i < index->ranges.count; i++)
		if (index->ranges.items[i].value != value)
			index->ranges.items[kept++] = index->ranges.items[i];
	index->ranges.count = kept;
}

static void sort_ranges(struct range_index *index)
{
	ARRAY_SORT(&index->ranges, compare_range_starts);
	uint64_t reach = 0;
	for (size_t i = 0; i < index->ranges.count; i++) {
		reach = MAX(reach, index->ranges.items[i].end);
		index->ranges.items[i].reach = reach;
	}
}

static bool is_sorted(const struct range_index *index)
{
	return index->searches == SCANS_BEFORE_SORTING;
}

struct range_search range_index_search(struct range_index *index, uint64_t address)
{
	size_t count = index->ranges.count;
	if (count && !is_sorted(index) && ++index->searches == SCANS_BEFORE_SORTING)
		sort_ranges(index);
	size_t high = is_sorted(index) ? ARRAY_PARTITION_POINT(&index->ranges, item->start <= address) : count;
	return (struct range_search){ index, address, high };
}

const struct indexed_range *range_search_next(struct range_search *search)
{
	bool sorted = is_sorted(search->index);
	for (size_t left = search->left; left--;) {
		const struct indexed_range *range = &search->index->ranges.items[left];
		if (search->address - range->start < range->end - range->start) {
			search->left = left;
			return range;
		}
		if (sorted && range->reach <= search->address)
			break;
	}
	return NULL;
}

static bool find_extreme(struct range_index *index, uint64_t address, bool highest, uint64_t *value)
{
	bool found = false;
	struct range_search search = range_index_search(index, address);
	for (const struct indexed_range *range; (range = range_search_next(&search)); found = true)
		if (!found || (range->value > *value) == highest)
			*value = range->value;
	return found;
}

bool range_index_lowest(struct range_index *index, uint64_t address, uint64_t *value)
{
	return find_extreme(index, address, false, value);
}

bool range_index_highest(struct range_index *index, uint64_t address, uint64_t *value)
{
	return find_extreme(index, address, true, value);
}
