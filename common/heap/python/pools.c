#include "common/heap/python/pools.h"

#include "common/base/cleanup.h"
#include "common/heap/address_index.h"

enum { POOL_BYTES = 16384, SIZE_STEP_BYTES = 16, SIZE_CLASSES = 32 };

struct pool_header {
	uint32_t used_count, padding;
	uint64_t first_free, next_pool, previous_pool;
	uint32_t arena, size_class;
	uint32_t untouched_offset,
		last_offset; /* Of the first block that was never given out, and the last that fits. */
};

static void add_pool(struct python_pools *pools, struct address_space *space, uint64_t pool)
{
	struct pool_header header;
	if (!space_read(space, pool, &header, sizeof header) || header.size_class >= SIZE_CLASSES)
		return;
	uint64_t size = (header.size_class + 1) * (uint64_t)SIZE_STEP_BYTES, first = pool + sizeof header;
	if (header.last_offset != POOL_BYTES - size || header.untouched_offset > POOL_BYTES ||
	    header.untouched_offset <= sizeof header || (header.untouched_offset - sizeof header) % size)
		return;
	uint64_t count = (header.untouched_offset - sizeof header) / size;
	bool is_free[POOL_BYTES / SIZE_STEP_BYTES] = { false };
	/* A thread may be in the middle of taking or returning a block, so the list is followed as far as it is sound.
	 */
	for (uint64_t block = header.first_free;
	     (block - first) % size == 0 && (block - first) / size < count && !is_free[(block - first) / size];
	     block = space_word(space, block))
		is_free[(block - first) / size] = true;
	ranges_add(&pools->memory, pool, pool + POOL_BYTES);
	pools->bytes += POOL_BYTES;
	for (uint64_t i = 0; header.used_count && i < count; i++)
		if (!is_free[i])
			*ARRAY_APPEND(&pools->blocks) = (struct range){ first + i * size, first + (i + 1) * size };
}

static bool overlaps_block(const struct address_index *index, uint64_t pool)
{
	uint32_t last = address_index_floor(index, pool + POOL_BYTES - 1);
	const struct node *block = last == NO_NODE ? NULL : &index->graph->nodes.items[last];
	return block && block->address + MAX(block->bytes, 1) > pool;
}

void python_pools_find(struct python_pools *pools, struct address_space *space, const struct graph *graph)
{
	AUTO(address_index_deinit) struct address_index index;
	address_index_init(&index, graph);
	for (size_t i = 0; i < space->maps.mappings.count; i++) {
		const struct mapping *mapping = &space->maps.mappings.items[i];
		if (!mapping_is_anonymous(mapping) || !mapping->writable || mapping->wiped_on_fork)
			continue;
		for (uint64_t page = mapping->start; page < mapping->end; page = space_next_page(space, page))
			if (page % POOL_BYTES == 0 && mapping->end - page >= POOL_BYTES &&
			    (space_page_state(space, page) & PAGE_WRITTEN) && !overlaps_block(&index, page))
				add_pool(pools, space, page);
	}
	ranges_settle(&pools->memory);
}

void python_pools_deinit(struct python_pools *pools)
{
	ranges_deinit(&pools->memory);
	free(pools->blocks.items);
}
