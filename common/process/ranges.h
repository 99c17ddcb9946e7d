/* A set of addresses, kept as a list of ranges that exclude their ends. Empty when zeroed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/memory.h"

struct range {
	uint64_t start, end;
};

struct ranges {
	ARRAY(struct range) list;
};

void ranges_deinit(struct ranges *ranges);

/* Ignores an empty range. */
void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end);
void ranges_add_all(struct ranges *ranges, const struct ranges *others);

/* Sorts and merges. The queries below need this after the last addition. */
void ranges_settle(struct ranges *ranges);

bool ranges_contain(const struct ranges *ranges, uint64_t address);

/* The lowest address in the set that is not below this one, or UINT64_MAX. */
uint64_t ranges_next_inside(const struct ranges *ranges, uint64_t address);

/* Takes the next part that is outside the set from the front of `rest`. Returns false if there is none. */
bool ranges_next_outside(const struct ranges *ranges, struct range *rest, struct range *part);

/* For sorting ranges, and structures that begin with one. */
int compare_range_starts(const void *left, const void *right);

static inline bool range_contains(struct range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}
