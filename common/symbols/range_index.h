/* Finds the address ranges that hold an address. Ranges may overlap. Empty when zeroed; not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/memory.h"

struct indexed_range {
	uint64_t start, end, value;
	uint64_t reach; /* Once sorted: the highest end of this range and those before it. */
};

struct range_index {
	ARRAY(struct indexed_range) ranges;
	unsigned searches; /* Since the last addition. */
};

struct range_search {
	const struct range_index *index;
	uint64_t address;
	size_t left;
};

void range_index_deinit(struct range_index *index);

/* Ignores empty ranges, and those at the addresses that linkers give to code they dropped. */
void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value);
void range_index_remove(struct range_index *index, uint64_t value);

/* Valid until the next call on the index. */
struct range_search range_index_search(struct range_index *index, uint64_t address);

/* The matches in no particular order, then NULL. */
const struct indexed_range *range_search_next(struct range_search *search);

/* The lowest or highest value among the ranges that hold the address. */
bool range_index_lowest(struct range_index *index, uint64_t address, uint64_t *value);
bool range_index_highest(struct range_index *index, uint64_t address, uint64_t *value);
