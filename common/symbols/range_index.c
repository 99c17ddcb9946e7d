#include "common/symbols/range_index.h"

#include <stdlib.h>

#include "common/base/cleanup.h"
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

/* One pass of a radix sort: copies the ranges in the order of one byte of their starts, and otherwise as they are. */
static void copy_in_order_of_byte(struct indexed_range *to, const struct indexed_range *from, size_t count,
				  unsigned shift)
{
	size_t places[UINT8_MAX + 2] = { 0 };
	for (size_t i = 0; i < count; i++)
		places[(uint8_t)(from[i].start >> shift) + 1]++;
	for (size_t byte = 1; byte <= UINT8_MAX; byte++)
		places[byte] += places[byte - 1];
	for (size_t i = 0; i < count; i++)
		to[places[(uint8_t)(from[i].start >> shift)]++] = from[i];
}

/* A large program has hundreds of thousands of symbols, for which qsort() takes several times as long. */
static void sort_by_start(struct range_index *index)
{
	size_t count = index->ranges.count;
	uint64_t differing_bits = 0;
	for (size_t i = 1; i < count; i++)
		differing_bits |= index->ranges.items[i].start ^ index->ranges.items[0].start;
	AUTO_FREE struct indexed_range *spare = must_calloc_populated(count, sizeof *spare);
	while (differing_bits) {
		unsigned shift = __builtin_ctzll(differing_bits);
		differing_bits &= ~((uint64_t)UINT8_MAX << shift);
		struct indexed_range *sorted = spare;
		spare = index->ranges.items;
		copy_in_order_of_byte(sorted, spare, count, shift);
		index->ranges.items = sorted;
		index->ranges.capacity = count;
	}
}

static void sort_ranges(struct range_index *index)
{
	sort_by_start(index);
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
