/* The live blocks of a process, by address. Its memory peaks at 43 bytes a block, growth included. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/macros.h"

struct block {
	uint64_t key; /* The address above the allocating thread's lane; 0 in an empty slot. */
	uint32_t info, birth_ms;
};

/* What only some recordings keep for a block. */
struct block_extra {
	uint32_t generation;
};

struct block_table {
	struct block *slots;
	struct block_extra *extras; /* NULL, or one for each slot. */
	size_t mask, count, count_limit;
	unsigned shift;
};

void block_table_init(struct block_table *table);
void block_table_deinit(struct block_table *table);
void block_table_keep_extras(struct block_table *table);
void block_table_grow(struct block_table *table);
void block_table_shrink_if_sparse(struct block_table *table);

ALWAYS_INLINE uint64_t block_address(const struct block *block)
{
	return block->key >> 16;
}

ALWAYS_INLINE uint32_t block_lane(const struct block *block)
{
	return (uint16_t)block->key;
}

/* The hash's top bits, so that resizing reads and writes both tables in order. */
ALWAYS_INLINE size_t block_table_home(const struct block_table *table, uint64_t address)
{
	return (address ^ address >> 21) * 0x9e3779b97f4a7c15 >> table->shift;
}

/* The block's slot, or the empty one where it would go. */
ALWAYS_INLINE struct block *block_table_probe(const struct block_table *table, uint64_t address)
{
	for (size_t slot = block_table_home(table, address);; slot = (slot + 1) & table->mask) {
		struct block *block = &table->slots[slot];
		if ((block_address(block) == address) | !block->key)
			return block;
	}
}

/* Fills an empty slot that a probe gave. Call block_table_grow() before the probe when the count is at its limit. */
ALWAYS_INLINE void block_table_fill(struct block_table *table, struct block *slot, uint64_t address, uint32_t lane,
				    uint32_t info, uint32_t birth_ms)
{
	*slot = (struct block){ address << 16 | lane, info, birth_ms };
	table->count++;
}

ALWAYS_INLINE void block_table_remove(struct block_table *table, struct block *block)
{
	size_t hole = block - table->slots, mask = table->mask;
	for (size_t next = (hole + 1) & mask; table->slots[next].key; next = (next + 1) & mask) {
		size_t home = block_table_home(table, block_address(&table->slots[next]));
		if (((next - home) & mask) < ((next - hole) & mask))
			continue;
		table->slots[hole] = table->slots[next];
		if (UNLIKELY(table->extras))
			table->extras[hole] = table->extras[next];
		hole = next;
	}
	table->slots[hole].key = 0;
	table->count--;
}
