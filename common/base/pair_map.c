#include "common/base/pair_map.h"

#include <stdlib.h>

#include "common/base/memory.h"

void pair_map_deinit(struct pair_map *map)
{
	free(map->entries);
	*map = (struct pair_map){ 0 };
}

static void grow(struct pair_map *map)
{
	struct pair_map old = *map;
	map->mask = old.entries ? old.mask * 2 + 1 : 63;
	map->entries = must_calloc_populated(map->mask + 1, sizeof *map->entries);
	for (size_t i = 0; old.entries && i <= old.mask; i++)
		if (old.entries[i].id)
			*pair_map_probe(map, old.entries[i].wide, old.entries[i].narrow) = old.entries[i];
	free(old.entries);
}

void pair_map_set(struct pair_map *map, uint64_t wide, uint32_t narrow, uint32_t id)
{
	if (!map->entries || map->count > map->mask / 2)
		grow(map);
	struct pair_map_entry *entry = pair_map_probe(map, wide, narrow);
	map->count += !entry->id;
	*entry = (struct pair_map_entry){ wide, narrow, id };
}
