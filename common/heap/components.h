/* Groups the lost objects of a graph by the cycles that they form: into strongly connected components. An object that
 * is in no cycle is a component by itself. */
#pragma once

#include "common/heap/graph.h"

struct components {
	/* The lost objects. A component's are together, and before those of every component that it refers to. */
	uint32_t *order;
	size_t count;
	uint32_t *of; /* For each node, a number that only the members of its component have; 0 unless it is lost. */
};

/* `fates` are from find_lost(). */
void components_init(struct components *components, const struct graph *graph, const uint8_t *fates);
void components_deinit(struct components *components);

/* Where the component that starts at this position of `order` ends. */
size_t components_end(const struct components *components, size_t start);
