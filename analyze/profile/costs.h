/* The costs: the figures, such as calls and peak bytes, that are kept for each stack, site and thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum cost {
	COST_ALLOCATIONS,
	COST_TEMPORARY,
	COST_LEAKED,
	COST_PEAK,   /* The share of the heap's peak. */
	COST_MAPPED, /* Still mapped at the end. */
	COST_LOST,   /* Directly and indirectly. */
	/* Those above are the costs that a user can choose by name. */
	COST_CHOICES,
	COST_FREES = COST_CHOICES,
	COST_ALLOCATED_BYTES,
	COST_LEAKED_BLOCKS,
	COST_PEAK_BLOCKS,
	COST_MAPPED_PEAK, /* The share of the highest mapped total. */
	COST_LOST_BLOCKS,
	COST_LOST_INDIRECTLY,
	COST_RESIDENT, /* Of the leaked bytes, at the leak search. */
	COST_KEPT,     /* Allocated within the window, and live at its end. */
	COST_RISE,     /* The share of the peak, less what was live at the start of the window. */
	COST_COUNT
};

struct costs {
	int64_t of[COST_COUNT];
};

/* "leaked" */
const char *cost_name(enum cost cost);
/* "leaked_bytes" */
const char *cost_json_name(enum cost cost);
bool cost_is_bytes(enum cost cost);
bool cost_parse(const char *name, enum cost *cost);

bool costs_are_zero(const struct costs *costs);

static inline void costs_add(struct costs *sum, const struct costs *costs, int sign)
{
#pragma GCC unroll 32
	for (int cost = 0; cost < COST_COUNT; cost++)
		sum->of[cost] += sign * costs->of[cost];
}
