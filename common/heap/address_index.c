#include "common/heap/address_index.h"

#include <string.h>

#include "common/base/cleanup.h"

enum { CLUSTER_GAP_BYTES = 4 << 20, DIGIT_BITS = 11, DIGIT_VALUES = 1 << DIGIT_BITS };

static void add_cluster(struct address_index *index, uint32_t first, uint32_t last)
{
	const struct node *nodes = index->graph->nodes.items;
	struct address_cluster cluster = { nodes[first].address, nodes[last].address, index->buckets.count, last, 0 };
	uint64_t span = cluster.last_address - cluster.start;
	while (span >> cluster.shift > last - first)
		cluster.shift++;
	uint32_t node = first;
	for (uint64_t bucket = 0; bucket <= (span >> cluster.shift) + 1; bucket++) {
		while (node <= last && (nodes[node].address - cluster.start) >> cluster.shift < bucket)
			node++;
		*ARRAY_APPEND(&index->buckets) = node;
	}
	*ARRAY_APPEND(&index->clusters) = cluster;
}

void address_index_init(struct address_index *index, const struct graph *graph)
{
	*index = (struct address_index){ .graph = graph, .lowest = UINT64_MAX };
	const struct node *nodes = graph->nodes.items;
	for (uint32_t first = 0, node = 0; node < graph->object_count; node++) {
		if (node + 1 == graph->object_count ||
		    nodes[node + 1].address - nodes[node].address > CLUSTER_GAP_BYTES) {
			add_cluster(index, first, node);
			first = node + 1;
			index->lowest = nodes[0].address;
			index->highest = nodes[node].address + nodes[node].bytes;
		}
	}
}

void address_index_deinit(struct address_index *index)
{
	free(index->clusters.items);
	free(index->buckets.items);
	*index = (struct address_index){ 0 };
}

/* The address is not below the lowest. Its bucket is NULL if it is at or past its cluster's last object. */
ALWAYS_INLINE const struct address_cluster *locate(const struct address_index *index, uint64_t address,
						   const uint32_t **bucket)
{
	const struct address_cluster *cluster = index->clusters.items;
	for (size_t count = index->clusters.count; count > 1; count -= count / 2)
		cluster += cluster[count / 2].start <= address ? count / 2 : 0;
	*bucket =
		address >= cluster->last_address
			? NULL
			: &index->buckets.items[cluster->first_bucket + ((address - cluster->start) >> cluster->shift)];
	return cluster;
}

void address_index_prefetch(const struct address_index *index, uint64_t soon, uint64_t later)
{
	const uint32_t *bucket;
	if (later >= index->lowest && later <= index->highest) {
		locate(index, later, &bucket);
		__builtin_prefetch(bucket);
	}
	if (soon >= index->lowest && soon <= index->highest) {
		locate(index, soon, &bucket);
		if (bucket)
			__builtin_prefetch(&index->graph->nodes.items[*bucket]);
	}
}

uint32_t address_index_floor(const struct address_index *index, uint64_t address)
{
	if (!index->clusters.count || address < index->lowest)
		return NO_NODE;
	const uint32_t *bucket;
	const struct address_cluster *cluster = locate(index, address, &bucket);
	if (!bucket)
		return cluster->last_node;
	uint32_t low = bucket[0], high = bucket[1];
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (index->graph->nodes.items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low - 1;
}

static void sort_by_digit(const struct node *from, struct node *to, size_t count, unsigned shift)
{
	size_t starts[DIGIT_VALUES + 1] = { 0 };
	for (size_t i = 0; i < count; i++)
		starts[(from[i].address >> shift) % DIGIT_VALUES + 1]++;
	for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
		starts[digit] += starts[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[starts[(from[i].address >> shift) % DIGIT_VALUES]++] = from[i];
}

void sort_nodes_by_address(struct node *nodes, size_t count)
{
	uint64_t differing_bits = 0;
	for (size_t i = 1; i < count; i++)
		differing_bits |= nodes[i].address ^ nodes[0].address;
	if (!differing_bits)
		return;
	AUTO_FREE struct node *spare = must_calloc(count, sizeof *spare);
	struct node *from = nodes, *to = spare;
	while (differing_bits) {
		unsigned shift = __builtin_ctzll(differing_bits);
		differing_bits &= ~((uint64_t)(DIGIT_VALUES - 1) << shift);
		sort_by_digit(from, to, count, shift);
		struct node *sorted = to;
		to = from;
		from = sorted;
	}
	if (from != nodes)
		memcpy(nodes, from, count * sizeof *nodes);
}
