/* Finds the object at an address in constant time. It borrows the graph, whose objects must not move or change. */
#pragma once

#include "common/heap/graph.h"

/* A run of objects that lie close together, cut into about as many equal buckets as it has objects. */
struct address_cluster {
	uint64_t start, last_address;
	size_t first_bucket;
	uint32_t last_node, shift;
};

struct address_index {
	const struct graph *graph;
	ARRAY(struct address_cluster) clusters;
	ARRAY(uint32_t) buckets; /* The first node that starts in this bucket or later. */
	uint64_t lowest, highest;
};

void address_index_init(struct address_index *index, const struct graph *graph);
void address_index_deinit(struct address_index *index);

/* The last object that starts at or before the address, or NO_NODE. */
uint32_t address_index_floor(const struct address_index *index, uint64_t address);

/* Speeds up a series of look-ups: each address should pass through here first as `later`, then as `soon`. */
void address_index_prefetch(const struct address_index *index, uint64_t soon, uint64_t later);

/* The object that starts at the address or has it inside, or NO_NODE. */
static inline uint32_t address_index_holding(const struct address_index *index, uint64_t address)
{
	if (address < index->lowest || address > index->highest)
		return NO_NODE;
	uint32_t found = address_index_floor(index, address);
	if (found == NO_NODE)
		return NO_NODE;
	const struct node *node = &index->graph->nodes.items[found];
	return address == node->address || address - node->address < node->bytes ? found : NO_NODE;
}

static inline uint32_t address_index_exact(const struct address_index *index, uint64_t address)
{
	uint32_t found = address_index_floor(index, address);
	return found != NO_NODE && index->graph->nodes.items[found].address == address ? found : NO_NODE;
}

/* Puts nodes in rising order of address, in linear time. Those with one address keep their order. */
void sort_nodes_by_address(struct node *nodes, size_t count);
