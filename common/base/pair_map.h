/* A hash map from a 64-bit and a 32-bit key to a non-zero 32-bit id. Empty when zeroed; not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/macros.h"

struct pair_map_entry {
	uint64_t wide;
	uint32_t narrow, id;
};

struct pair_map {
	struct pair_map_entry *entries;
	size_t count, mask;
};

void pair_map_deinit(struct pair_map *map);

/* Adds the pair or replaces its id. */
void pair_map_set(struct pair_map *map, uint64_t wide, uint32_t narrow, uint32_t id);

/* The pair's entry, or the empty one where it would go. The map must have entries. */
static inline struct pair_map_entry *pair_map_probe(const struct pair_map *map, uint64_t wide, uint32_t narrow)
{
	unsigned __int128 product = (unsigned __int128)(wide ^ ((uint64_t)narrow << 32 | narrow)) * 0x9e3779b97f4a7c15;
	for (size_t slot = (uint64_t)product >> 32 ^ (uint64_t)(product >> 64);; slot++) {
		struct pair_map_entry *entry = &map->entries[slot & map->mask];
		if (LIKELY(entry->wide == wide && entry->narrow == narrow) || !entry->id)
			return entry;
	}
}

/* Returns 0 for a pair that is absent. */
static inline uint32_t pair_map_get(const struct pair_map *map, uint64_t wide, uint32_t narrow)
{
	return map->entries ? pair_map_probe(map, wide, narrow)->id : 0;
}
