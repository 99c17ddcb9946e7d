#include "common/symbols/code_map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/macros.h"
#include "common/base/memory.h"

/* The tree's node, and the allocator's own needs. */
enum { OVERHEAD_BYTES = 48 };

/* Ranges that overlap are equal. No two in the tree do. */
static int compare_ranges(const void *left, const void *right)
{
	const struct code_range *a = left, *b = right;
	return a->end <= b->start ? -1 : a->start >= b->end;
}

static size_t range_bytes(const struct code_range *range)
{
	return sizeof *range + range->line_count * sizeof *range->lines + strlen(range->name) + 1;
}

void code_map_deinit(struct code_map *map)
{
	tdestroy(map->tree, free);
	*map = (struct code_map){ 0 };
}

static struct code_range *find_overlap(const struct code_map *map, const struct code_range *range)
{
	struct code_range **found = tfind(range, &map->tree, compare_ranges);
	return found ? *found : NULL;
}

static struct code_range *copy_range(const struct code_range *range)
{
	struct code_range *copy = must_calloc(1, range_bytes(range));
	struct code_line *lines = (struct code_line *)(copy + 1);
	*copy = *range;
	copy->is_used = false;
	copy->lines = range->line_count ? memcpy(lines, range->lines, range->line_count * sizeof *lines) : NULL;
	copy->has_sorted_lines = true;
	for (size_t i = 1; i < range->line_count; i++)
		copy->has_sorted_lines &= lines[i - 1].offset <= lines[i].offset;
	copy->name = memcpy(lines + range->line_count, range->name, strlen(range->name) + 1);
	return copy;
}

bool code_map_add(struct code_map *map, const struct code_range *range, struct code_span *changed)
{
	*changed = (struct code_span){ 0 };
	if (range->end <= range->start)
		return true;
	struct code_range *old = find_overlap(map, range);
	if (old && old->start == range->start && old->end == range->end && !old->line_count && !range->line_count &&
	    strcmp(old->name, range->name) == 0)
		return true;
	/* The range may borrow from one that it replaces. */
	struct code_range *copy = copy_range(range);
	*changed = (struct code_span){ copy->start, copy->end, false };
	for (; old; old = find_overlap(map, copy)) {
		tdelete(old, &map->tree, compare_ranges);
		if (old->is_used)
			*changed = (struct code_span){ MIN(changed->start, old->start), MAX(changed->end, old->end),
						       true };
		map->bytes -= range_bytes(old) + OVERHEAD_BYTES;
		free(old);
	}
	size_t bytes = range_bytes(copy) + OVERHEAD_BYTES;
	if (map->bytes + bytes > CODE_MAP_LIMIT_BYTES) {
		free(copy);
		return false;
	}
	if (!tsearch(copy, &map->tree, compare_ranges))
		out_of_memory();
	map->bytes += bytes;
	return true;
}

struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
	return address == UINT64_MAX ? NULL
				     : find_overlap(map, &(struct code_range){ .start = address, .end = address + 1 });
}

const struct code_line *code_range_line(const struct code_range *range, uint64_t address)
{
	if (range->has_sorted_lines) {
		struct {
			const struct code_line *items;
			size_t count;
		} lines = { range->lines, range->line_count };
		size_t earlier_count = ARRAY_PARTITION_POINT(&lines, item->offset <= address - range->start);
		return earlier_count ? &range->lines[earlier_count - 1] : NULL;
	}
	const struct code_line *best = NULL;
	for (size_t i = 0; i < range->line_count; i++)
		if (range->lines[i].offset <= address - range->start &&
		    (!best || range->lines[i].offset >= best->offset))
			best = &range->lines[i];
	return best;
}
