#include "analyze/profile/costs.h"

#include <string.h>

static const struct {
	const char *name, *json_name;
	bool bytes;
} descriptions[COST_COUNT] = {
	[COST_ALLOCATIONS] = { "allocations", "allocations", false },
	[COST_TEMPORARY] = { "temporary", "temporary", false },
	[COST_LEAKED] = { "leaked", "leaked_bytes", true },
	[COST_PEAK] = { "peak", "peak_bytes", true },
	[COST_MAPPED] = { "mapped", "mapped_bytes", true },
	[COST_LOST] = { "lost", "lost_bytes", true },
	[COST_FREES] = { "frees", "frees", false },
	[COST_ALLOCATED_BYTES] = { "allocated", "allocated_bytes", true },
	[COST_LEAKED_BLOCKS] = { "leaked blocks", "leaked_blocks", false },
	[COST_PEAK_BLOCKS] = { "peak blocks", "peak_blocks", false },
	[COST_MAPPED_PEAK] = { "mapped peak", "mapped_peak_bytes", true },
	[COST_LOST_BLOCKS] = { "lost blocks", "lost_blocks", false },
	[COST_LOST_INDIRECTLY] = { "lost indirectly", "lost_indirectly_bytes", true },
	[COST_RESIDENT] = { "resident", "resident_bytes", true },
	[COST_KEPT] = { "kept", "kept_bytes", true },
	[COST_RISE] = { "rise", "rise_bytes", true },
};

const char *cost_name(enum cost cost)
{
	return descriptions[cost].name;
}

const char *cost_json_name(enum cost cost)
{
	return descriptions[cost].json_name;
}

bool cost_is_bytes(enum cost cost)
{
	return descriptions[cost].bytes;
}

bool cost_parse(const char *name, enum cost *cost)
{
	for (enum cost choice = 0; choice < COST_CHOICES; choice++) {
		if (strcmp(name, descriptions[choice].name) == 0) {
			*cost = choice;
			return true;
		}
	}
	return false;
}

bool costs_are_zero(const struct costs *costs)
{
	return memcmp(costs, &(struct costs){ 0 }, sizeof *costs) == 0;
}
