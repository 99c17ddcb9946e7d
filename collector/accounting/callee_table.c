#include "collector/accounting/callee_table.h"

#include <stdlib.h>

/* A pair_map keeps its entries, so a removed one gets this for a trace. */
#define REMOVED UINT32_MAX

void callee_table_deinit(struct callee_table *table)
{
	free(table->groups.items);
	pair_map_deinit(&table->others);
	*table = (struct callee_table){ 0 };
}

uint32_t callee_table_find_other(const struct callee_table *table, uint32_t caller, uint64_t return_address)
{
	uint32_t trace = pair_map_get(&table->others, return_address, caller);
	return trace == REMOVED ? 0 : trace;
}

static bool add_to_group(struct callee_group *group, uint32_t caller, uint64_t return_address, uint32_t trace)
{
	if (trace == caller + 1) {
		group->to_next[caller % CALLEE_GROUP_CALLERS] = return_address;
		return true;
	}
	for (int i = 0; i < CALLEE_GROUP_BRANCHES; i++) {
		if (!group->branch_keys[i]) {
			group->branch_keys[i] = callee_branch_key(caller, return_address);
			group->branch_traces[i] = trace;
			return true;
		}
	}
	group->has_overflowed = true;
	return false;
}

void callee_table_add(struct callee_table *table, uint32_t caller, uint64_t return_address, uint32_t trace)
{
	struct callee_group *group = &table->groups.items[caller / CALLEE_GROUP_CALLERS];
	if (!callee_fits_group(return_address) || !add_to_group(group, caller, return_address, trace))
		pair_map_set(&table->others, return_address, caller, trace);
}

static bool remove_from_group(struct callee_group *group, uint32_t caller, uint32_t trace)
{
	if (trace == caller + 1) {
		group->to_next[caller % CALLEE_GROUP_CALLERS] = 0;
		return true;
	}
	for (int i = 0; i < CALLEE_GROUP_BRANCHES; i++) {
		if (group->branch_traces[i] == trace) {
			group->branch_keys[i] = group->branch_traces[i] = 0;
			return true;
		}
	}
	return false;
}

void callee_table_remove(struct callee_table *table, uint32_t caller, uint64_t return_address, uint32_t trace)
{
	struct callee_group *group = &table->groups.items[caller / CALLEE_GROUP_CALLERS];
	if (callee_table_find(table, caller, return_address) != trace)
		return;
	if (!callee_fits_group(return_address) || !remove_from_group(group, caller, trace))
		pair_map_set(&table->others, return_address, caller, REMOVED);
}
