/* Finds the trace to which a return address leads from its caller's trace.
 *
 * A hash table would cost a cache miss for each frame. But stacks that were first seen together come back together, and
 * their traces have neighbouring ids. So the callees of a few neighbours share a group, and only those that a group has
 * no room for are hashed. In a C++ program with half a million traces, that is one in fifty. */
#pragma once

#include <stdbool.h>

#include "common/base/memory.h"
#include "common/base/pair_map.h"

enum { CALLEE_GROUP_BITS = 3, CALLEE_GROUP_CALLERS = 1 << CALLEE_GROUP_BITS, CALLEE_GROUP_BRANCHES = 8 };

/* What is not in use is 0. */
struct callee_group {
	/* By caller: the address that leads to the next id. A new stack's frames get consecutive ids. */
	uint64_t to_next[CALLEE_GROUP_CALLERS];
	/* Other callees, of any of the callers. */
	uint64_t branch_keys[CALLEE_GROUP_BRANCHES];
	uint32_t branch_traces[CALLEE_GROUP_BRANCHES];
	bool has_overflowed;
};

/* Empty when zeroed. */
struct callee_table {
	ARRAY(struct callee_group) groups;
	struct pair_map others; /* By return address and caller. */
};

void callee_table_deinit(struct callee_table *table);

/* A trace can be a caller in the functions below once there is room for it. */
static inline void callee_table_make_room(struct callee_table *table, uint32_t trace)
{
	ARRAY_EXTEND(&table->groups, (size_t)trace / CALLEE_GROUP_CALLERS + 1);
}

/* The address must lead nowhere from this caller. */
void callee_table_add(struct callee_table *table, uint32_t caller, uint64_t return_address, uint32_t trace);

/* Does nothing unless the address leads to this trace. */
void callee_table_remove(struct callee_table *table, uint32_t caller, uint64_t return_address, uint32_t trace);

uint32_t callee_table_find_other(const struct callee_table *table, uint32_t caller, uint64_t return_address);

/* A damaged stack can have any value for a return address. */
ALWAYS_INLINE bool callee_fits_group(uint64_t return_address)
{
	return return_address - 1 < UINT64_MAX >> CALLEE_GROUP_BITS;
}

ALWAYS_INLINE uint64_t callee_branch_key(uint32_t caller, uint64_t return_address)
{
	return return_address << CALLEE_GROUP_BITS | caller % CALLEE_GROUP_CALLERS;
}

/* 0 if it leads nowhere. */
ALWAYS_INLINE uint32_t callee_table_find(const struct callee_table *table, uint32_t caller, uint64_t return_address)
{
	const struct callee_group *group = &table->groups.items[caller / CALLEE_GROUP_CALLERS];
	if (UNLIKELY(!callee_fits_group(return_address)))
		return callee_table_find_other(table, caller, return_address);
	__builtin_prefetch(&group->has_overflowed);
	if (group->to_next[caller % CALLEE_GROUP_CALLERS] == return_address)
		return caller + 1;
	/* Which branch it is cannot be predicted, so all are compared. */
	uint64_t key = callee_branch_key(caller, return_address);
	uint32_t trace = 0;
#pragma GCC unroll 8
	for (int i = 0; i < CALLEE_GROUP_BRANCHES; i++)
		trace |= -(uint32_t)(group->branch_keys[i] == key) & group->branch_traces[i];
	return LIKELY(trace) || !group->has_overflowed ? trace : callee_table_find_other(table, caller, return_address);
}
