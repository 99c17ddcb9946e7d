/* Finds a process's live blocks by address. Its memory peaks at 49 bytes a block, growth included.
 *
 * It is a hash table of buckets. One word of a bucket holds a byte of each block's hash, so that a block or a free slot
 * is found with no branch that the processor could mispredict. Neighbouring addresses get neighbouring buckets, which
 * keeps the locality that the allocator gave them. A block whose home bucket is full goes to an unrelated one, and
 * each bucket that it passed counts it, so that a search knows when to stop. Blocks move only when the table is
 * resized. */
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
	HUGE_PAGE_BYTES = 2 << 20,
	BUCKET_BLOCKS = 7,
	/* Addresses that differ only in this many low bits share their home bucket. */
	BUCKET_ADDRESS_BITS = 7,
	/* Those that differ only in this many have their homes in the order of their addresses. */
	REGION_ADDRESS_BITS = 16,
	REGION_BUCKETS = 1 << (REGION_ADDRESS_BITS - BUCKET_ADDRESS_BITS),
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
	unsigned shift;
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

/* The top bits of the product spread consecutive regions evenly, and let resizing go through both tables in order. */
ALWAYS_INLINE struct block_home block_table_home(const struct block_table *table, uint64_t address)
{
	uint64_t hash = (address >> REGION_ADDRESS_BITS) * BLOCK_HASH_FACTOR;
	size_t index = (hash >> table->shift) + ((uint16_t)address >> BUCKET_ADDRESS_BITS);
	return (struct block_home){ &table->buckets[index & table->mask], (uint8_t)(hash + (address >> 3)) | 0x80 };
}

_Static_assert(REGION_ADDRESS_BITS == 16, "an offset in a region is taken as a uint16_t");

/* The high bit of each byte that has the tag. Bits above the lowest may be false. */
ALWAYS_INLINE uint64_t block_home_matches(struct block_home home)
{
	uint64_t differences = home.bucket->tags ^ home.tag * TAG_LOW_BITS;
	return (differences - TAG_LOW_BITS) & ~differences & TAG_HIGH_BITS;
}

ALWAYS_INLINE uint8_t *block_home_passed_count(struct block_home home)
{
	return &home.bucket->passed_counts[home.tag >> 1 & 7];
}

/* The slot of the lowest byte that has its high bit in `bits`. */
ALWAYS_INLINE struct block *block_bucket_slot(struct block_bucket *bucket, uint64_t bits)
{
	return (struct block *)((char *)bucket->blocks +
				(size_t)(__builtin_ctzll(bits) - 7) * (sizeof(struct block) / 8));
}

/* Removes the block, which stays readable until the next one is added. With NULL, it may yet be elsewhere. */
ALWAYS_INLINE struct block *block_table_try_take(struct block_table *table, uint64_t address)
{
	struct block_home home = block_table_home(table, address);
	uint64_t matches = block_home_matches(home);
	if (UNLIKELY(!matches))
		return NULL;
	struct block *block = block_bucket_slot(home.bucket, matches);
	if (UNLIKELY(block_address(block) != address))
		return NULL;
	home.bucket->tags ^= home.tag << (__builtin_ctzll(matches) - 7);
	table->count--;
	return block;
}

/* Whether the home bucket alone shows that an address is not in the table. */
ALWAYS_INLINE bool block_home_lacks(struct block_home home)
{
	return !(block_home_matches(home) | *block_home_passed_count(home));
}

/* NULL if the address may be in the table already, or its home bucket or the table is full. */
ALWAYS_INLINE struct block *block_table_try_add(struct block_table *table, uint64_t address)
{
	struct block_home home = block_table_home(table, address);
	uint64_t free_slots = ~home.bucket->tags & TAG_HIGH_BITS;
	if (UNLIKELY(!block_home_lacks(home)) || UNLIKELY(!free_slots) || UNLIKELY(table->count >= table->count_limit))
		return NULL;
	home.bucket->tags |= home.tag << (__builtin_ctzll(free_slots) - 7);
	table->count++;
	return block_bucket_slot(home.bucket, free_slots);
}
