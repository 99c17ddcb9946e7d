/* Finds the cycles among a graph's lost objects, with like ones grouped: those whose shortest rounds have the same
 * labels. */
#pragma once

#include "common/heap/graph.h"

struct cycle_group {
	uint64_t cycles;
	uint64_t count, bytes;   /* Of the objects in them. */
	ARRAY(uint32_t) example; /* A round, backwards: each refers to the one before, and the first to the last. */
};

struct lost_cycles {
	ARRAY(struct cycle_group) groups;
};

/* Takes the cycles that have a selected object in them, or that lead to one. */
void lost_cycles_init(struct lost_cycles *cycles, const struct graph *graph, const bool *selected);
void lost_cycles_deinit(struct lost_cycles *cycles);
