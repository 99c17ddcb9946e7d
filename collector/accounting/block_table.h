/* Finds a process's live blocks by address. A large one peaks at about 50 bytes a block, growth included.
 *
 * It is a hash table of buckets. One word of a bucket holds a byte of each block's hash, so that a block or a free slot
 * is found with no branch that the processor could mispredict. Neighbouring addresses get neighbouring buckets, which
 * keeps the locality that the allocator gave them. A block whose home bucket is full goes to a distant one, and each
 * bucket that it passed counts it, so that a search knows when to stop. Blocks move only when the table is resized. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/macros.h"

struct block {
	uint64_t key;         /* The address above the allocating thread's lane. */
	uint32_t info, birth; /* On the clock of birth_clock.h. */
};

/* What only some recordings keep for a block. */
struct block_extra {
	uint32_t generation, windows_opened;
};

enum {
	BUCKET_BLOCKS = 7,
	/* A bucket is the home of a range of addresses as long as itself. */
	BUCKET_ADDRESS_BITS = 7,
	/* Those that differ only in this many have their homes in the order of their addresses. */
	REGION_ADDRESS_BITS = 16,
	REGION_FRACTION_BITS = 24,
};

struct block_bucket {
	_Alignas(128) uint64_t tags; /* A byte for each block, from the lowest: 0 if the slot is free. */
	uint8_t passed_counts[8];    /* By three bits of the tag. A count that reaches its limit stays there. */
	struct block blocks[BUCKET_BLOCKS];
};

struct block_table {
	struct block_bucket *buckets;
	struct block_extra *extras; /* NULL, or one for each slot. */
	size_t mask, count, count_limit;
	uint64_t region_factor, offset_mask; /* See block_table_home(). */
	unsigned bits;
};

void block_table_init(struct block_table *table);
void block_table_deinit(struct block_table *table);
void block_table_keep_extras(struct block_table *table);
void block_table_shrink_if_sparse(struct block_table *table);

/* Gives the blocks of every `step`th bucket in turn, and then NULL. `*position` starts at 0. */
struct block *block_table_sample(const struct block_table *table, size_t *position, size_t step);

static inline struct block *block_table_next(const struct block_table *table, size_t *position)
{
	return block_table_sample(table, position, 1);
}

/* These three work wherever the block is. The inline functions below are faster, but look only in the home bucket. */
struct block *block_table_find(const struct block_table *table, uint64_t address);
/* The address must not be in the table. The caller fills in the slot. */
struct block *block_table_add(struct block_table *table, uint64_t address);
void block_table_remove(struct block_table *table, struct block *block);

ALWAYS_INLINE uint64_t block_key(uint64_t address, uint32_t lane)
{
	return address << 16 | lane;
}

ALWAYS_INLINE uint64_t block_address(const struct block *block)
{
	return block->key >> 16;
}

ALWAYS_INLINE uint32_t block_lane(const struct block *block)
{
	return (uint16_t)block->key;
}

ALWAYS_INLINE struct block_extra *block_table_extra(const struct block_table *table, const struct block *block)
{
	return &table->extras[((uintptr_t)block - (uintptr_t)table->buckets) / sizeof *block];
}

#define BLOCK_HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)
#define TAG_LOW_BITS UINT64_C(0x01010101010101)
#define TAG_HIGH_BITS (TAG_LOW_BITS << 7)

struct block_home {
	struct block_bucket *bucket;
	uint64_t tag;
};

/* From one region to the next, the offset in the table moves by the golden ratio of the table's size. That spreads
 * consecutive regions evenly, and lets resizing go through both tables in order. What is left of the offset within the
 * bucket makes the tag. */
ALWAYS_INLINE struct block_home block_table_home(const struct block_table *table, uint64_t address)
{
	uint64_t offset = address + ((address >> REGION_ADDRESS_BITS) * table->region_factor >> REGION_FRACTION_BITS);
	return (struct block_home){ (struct block_bucket *)((char *)table->buckets + (offset & table->offset_mask)),
				    (uint8_t)offset | 0x80 };
}

ALWAYS_INLINE void block_bucket_prefetch(const struct block_bucket *bucket)
{
	__builtin_prefetch(bucket, 1);
	__builtin_prefetch(&bucket->blocks[BUCKET_BLOCKS - 1], 1);
}

/* The high bit of each byte that has the tag. Bits above the lowest may be false. */
ALWAYS_INLINE uint64_t block_home_matches(struct block_home home)
{
	uint64_t differences = home.bucket->tags ^ home.tag * TAG_LOW_BITS;
	return (differences - TAG_LOW_BITS) & ~differences & TAG_HIGH_BITS;
}

ALWAYS_INLINE uint8_t *block_home_passed_count(struct block_home home)
{
	return &home.bucket->passed_counts[(home.tag >> 4) - 8];
}

ALWAYS_INLINE size_t block_lowest_bit(uint64_t bits)
{
	return (unsigned)__builtin_ctzll(bits);
}

/* The slot of the lowest byte that has its high bit in `bits`. */
ALWAYS_INLINE struct block *block_bucket_slot(struct block_bucket *bucket, uint64_t bits)
{
	return (struct block *)((char *)bucket->blocks + (block_lowest_bit(bits) - 7) * (sizeof(struct block) / 8));
}

/* With NULL, it may yet be elsewhere. */
ALWAYS_INLINE struct block *block_home_try_find(struct block_home home, uint64_t address)
{
	uint64_t matches = block_home_matches(home);
	if (UNLIKELY(!matches))
		return NULL;
	struct block *block = block_bucket_slot(home.bucket, matches);
	if (!block)
		__builtin_unreachable();
	return LIKELY(block_address(block) == address) ? block : NULL;
}

/* Removes the block that block_home_try_find() has just found. It stays readable until the next one is added. */
ALWAYS_INLINE void block_table_take_found(struct block_table *table, struct block_home home)
{
	home.bucket->tags ^= home.tag << (block_lowest_bit(block_home_matches(home)) - 7);
	table->count--;
}

ALWAYS_INLINE struct block *block_table_try_take(struct block_table *table, uint64_t address)
{
	struct block_home home = block_table_home(table, address);
	struct block *block = block_home_try_find(home, address);
	if (LIKELY(block))
		block_table_take_found(table, home);
	return block;
}

/* Whether the home bucket alone shows that an address is not in the table. */
ALWAYS_INLINE bool block_home_lacks(struct block_home home)
{
	return !(block_home_matches(home) | *block_home_passed_count(home));
}

/* For an address that block_home_lacks(). NULL if the home bucket is full. Only that can make the table grow. */
ALWAYS_INLINE struct block *block_table_try_add_at(struct block_table *table, struct block_home home)
{
	uint64_t free_slots = ~home.bucket->tags & TAG_HIGH_BITS;
	if (UNLIKELY(!free_slots))
		return NULL;
	home.bucket->tags |= home.tag << (block_lowest_bit(free_slots) - 7);
	table->count++;
	return block_bucket_slot(home.bucket, free_slots);
}

/* NULL also if the address may be in the table already. */
ALWAYS_INLINE struct block *block_table_try_add(struct block_table *table, uint64_t address)
{
	struct block_home home = block_table_home(table, address);
	return LIKELY(block_home_lacks(home)) ? block_table_try_add_at(table, home) : NULL;
}
