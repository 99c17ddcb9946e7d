#include "collector/accounting/block_table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/memory.h"
#include "common/base/newer_linux.h"

enum {
	SMALLEST_BITS = REGION_ADDRESS_BITS - BUCKET_ADDRESS_BITS,
	/* A table of up to 2 MiB is kept sparse, and one of up to 16 MiB never shrinks. */
	SMALL_BITS = 14,
	SHRINKING_BITS = 18,
	/* So few that the new pages are still in the cache when blocks move there. */
	BUCKETS_PER_POPULATING = 1 << 10,
	EXTRAS_PER_BUCKET = sizeof(struct block_bucket) / sizeof(struct block),
};

static void *map_zeroed(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		out_of_memory();
	return memory;
}

static size_t extras_bytes(const struct block_table *table)
{
	return (table->mask + 1) * EXTRAS_PER_BUCKET * sizeof *table->extras;
}

/* A sparse table has fewer full buckets, which is worth its room until that is a large share of the collector's. */
static size_t count_limit(unsigned bits)
{
	size_t buckets = (size_t)1 << bits;
	return bits <= SMALL_BITS ? buckets * 2 : bits <= 19 ? buckets * 9 / 2 : buckets * 21 / 4;
}

static void set_bits(struct block_table *table, unsigned bits)
{
	table->bits = bits;
	table->mask = ((size_t)1 << bits) - 1;
	table->count_limit = count_limit(bits);
	table->offset_mask = table->mask << BUCKET_ADDRESS_BITS;
	/* The address itself already moves by a region's size. */
	table->region_factor = (BLOCK_HASH_FACTOR >> (64 - REGION_FRACTION_BITS - BUCKET_ADDRESS_BITS - bits)) -
			       (UINT64_C(1) << (REGION_ADDRESS_BITS + REGION_FRACTION_BITS));
}

void block_table_init(struct block_table *table)
{
	*table = (struct block_table){ .buckets = map_zeroed(sizeof *table->buckets << SMALLEST_BITS) };
	set_bits(table, SMALLEST_BITS);
}

void block_table_deinit(struct block_table *table)
{
	munmap(table->buckets, (table->mask + 1) * sizeof *table->buckets);
	if (table->extras)
		munmap(table->extras, extras_bytes(table));
}

void block_table_keep_extras(struct block_table *table)
{
	if (!table->extras)
		table->extras = map_zeroed(extras_bytes(table));
}

struct block *block_table_sample(const struct block_table *table, size_t *position, size_t step)
{
	for (size_t index = *position / 8, slot = *position % 8; index <= table->mask; index += step, slot = 0) {
		struct block_bucket *bucket = &table->buckets[index];
		uint64_t used = bucket->tags & TAG_HIGH_BITS << 8 * slot;
		if (used) {
			*position = index * 8 + __builtin_ctzll(used) / 8 + 1;
			return block_bucket_slot(bucket, used);
		}
	}
	return NULL;
}

/* Allocators with size classes put more small blocks side by side than a bucket holds. Those of a region that are
 * aligned alike take the same steps, and so stay neighbours. A step is odd, so it comes to every bucket in the end. */
static struct block_bucket *next_bucket(const struct block_table *table, struct block_bucket *bucket, uint64_t address)
{
	uint64_t group = address & ~((UINT64_C(1) << REGION_ADDRESS_BITS) - 16);
	size_t step = group * BLOCK_HASH_FACTOR >> (64 - table->bits) | 1;
	return &table->buckets[(bucket - table->buckets + step) & table->mask];
}

struct block *block_table_find(const struct block_table *table, uint64_t address)
{
	struct block_home at = block_table_home(table, address);
	for (size_t seen = 0; seen <= table->mask; seen++, at.bucket = next_bucket(table, at.bucket, address)) {
		for (uint64_t matches = block_home_matches(at); matches; matches &= matches - 1) {
			struct block *block = block_bucket_slot(at.bucket, matches);
			if (block_address(block) == address)
				return block;
		}
		if (!*block_home_passed_count(at))
			break;
	}
	return NULL;
}

ALWAYS_INLINE struct block *place(struct block_table *table, uint64_t address)
{
	struct block_home at = block_table_home(table, address);
	uint64_t free_slots;
	for (; !(free_slots = ~at.bucket->tags & TAG_HIGH_BITS); at.bucket = next_bucket(table, at.bucket, address))
		*block_home_passed_count(at) += *block_home_passed_count(at) < UINT8_MAX;
	at.bucket->tags |= at.tag << (__builtin_ctzll(free_slots) - 7);
	table->count++;
	return block_bucket_slot(at.bucket, free_slots);
}

struct moved_block {
	struct block block;
	struct block_extra extra;
};

ALWAYS_INLINE void fill_slot(struct block_table *table, struct block *slot, struct moved_block moved)
{
	*slot = moved.block;
	if (table->extras)
		*block_table_extra(table, slot) = moved.extra;
}

/* Gives memory of twice the size, whose first half has the same pages. Each earlier doubling may have left a mapping of
 * its own, and the kernel moves one at a time. */
static void *double_memory(void *old, size_t bytes, size_t first_bytes)
{
	char *memory = map_zeroed(2 * bytes);
	for (size_t start = 0, end = MAX(first_bytes, (size_t)getpagesize()); start < bytes; start = end, end *= 2)
		if (mremap((char *)old + start, end - start, end - start, MREMAP_MAYMOVE | MREMAP_FIXED,
			   memory + start) == MAP_FAILED)
			out_of_memory();
	return memory;
}

/* Provides the new pages that the blocks of the next buckets below `end` move to. A page that is read before it is
 * written would fault twice. Linux before 5.14 refuses this, and then it does. */
static void populate(const struct block_table *table, size_t end)
{
	size_t start = MAX(2 * (end - MIN(end, (size_t)BUCKETS_PER_POPULATING)), (table->mask + 1) / 2);
	if (start < 2 * end)
		madvise(&table->buckets[start], (2 * end - start) * sizeof *table->buckets, MADV_POPULATE_WRITE);
}

typedef ARRAY(struct moved_block) stray_blocks;

/* Empties a bucket, and adds its blocks again. Only buckets that have had their turn can take them, and a block that is
 * away from its home, before or after, waits until the end. */
ALWAYS_INLINE void move_blocks(struct block_table *table, const struct block_table *old, struct block_bucket *bucket,
			       stray_blocks *strays)
{
	uint64_t used = bucket->tags & TAG_HIGH_BITS;
	bucket->tags = 0;
	memset(bucket->passed_counts, 0, sizeof bucket->passed_counts);
	/* A block that stays in this bucket takes its own slot or an earlier one, so none is overwritten. */
	for (; used; used &= used - 1) {
		const struct block *block = block_bucket_slot(bucket, used);
		struct moved_block moved = { .block = *block };
		if (old->extras)
			moved.extra = *block_table_extra(old, block);
		struct block_home home = block_table_home(table, block_address(block));
		bool has_had_turn = table->bits > old->bits ? home.bucket >= bucket : home.bucket <= bucket;
		struct block *slot = has_had_turn && block_table_home(old, block_address(block)).bucket == bucket
					     ? block_table_try_add_at(table, home)
					     : NULL;
		if (LIKELY(slot))
			fill_slot(table, slot, moved);
		else
			*ARRAY_APPEND(strays) = moved;
	}
}

enum { PREFETCH_COUNT = 16 };

/* Fresh pages cost more than all else, so the table is resized where it is. Its blocks move to about twice their place,
 * and so the last go first. */
static void grow(struct block_table *table, stray_blocks *strays)
{
	size_t count = table->mask + 1, doublings = table->bits - SMALLEST_BITS;
	size_t bytes = count * sizeof *table->buckets;
	table->buckets = double_memory(table->buckets, bytes, bytes >> doublings);
	if (table->extras)
		table->extras = double_memory(table->extras, extras_bytes(table), extras_bytes(table) >> doublings);
	struct block_table old = *table;
	set_bits(table, old.bits + 1);
	for (size_t i = count; i-- > 0;) {
		if ((count - 1 - i) % BUCKETS_PER_POPULATING == 0)
			populate(table, i + 1);
		block_bucket_prefetch(&old.buckets[(i - PREFETCH_COUNT) & old.mask]);
		block_bucket_prefetch(&old.buckets[2 * (i - PREFETCH_COUNT) & table->mask]);
		move_blocks(table, &old, &old.buckets[i], strays);
	}
}

static void shrink(struct block_table *table, stray_blocks *strays)
{
	struct block_table old = *table;
	set_bits(table, old.bits - 1);
	for (size_t i = 0; i <= old.mask; i++) {
		block_bucket_prefetch(&old.buckets[(i + PREFETCH_COUNT) & old.mask]);
		move_blocks(table, &old, &old.buckets[i], strays);
	}
	munmap(&table->buckets[table->mask + 1], (table->mask + 1) * sizeof *table->buckets);
	if (table->extras)
		munmap((char *)table->extras + extras_bytes(table), extras_bytes(table));
}

static void resize(struct block_table *table, __typeof__(grow) *move_all)
{
	stray_blocks strays = { 0 };
	table->count = 0;
	move_all(table, &strays);
	for (size_t i = 0; i < strays.count; i++) {
		uint64_t coming = block_address(&strays.items[MIN(i + PREFETCH_COUNT, strays.count - 1)].block);
		struct block_bucket *home = block_table_home(table, coming).bucket;
		block_bucket_prefetch(home);
		block_bucket_prefetch(next_bucket(table, home, coming));
		fill_slot(table, place(table, block_address(&strays.items[i].block)), strays.items[i]);
	}
	free(strays.items);
	/* Only now, so that the kernel makes huge pages in the background. Waiting for each can take milliseconds,
	 * while it compacts memory or a virtual machine's host provides it, and the program then waits too. */
	if (table->bits >= SMALL_BITS)
		madvise(table->buckets, (table->mask + 1) * sizeof *table->buckets, MADV_HUGEPAGE);
}

struct block *block_table_add(struct block_table *table, uint64_t address)
{
	if (table->count >= table->count_limit)
		resize(table, grow);
	return place(table, address);
}

void block_table_remove(struct block_table *table, struct block *block)
{
	uint64_t address = block_address(block);
	struct block_bucket *holder = (struct block_bucket *)ALIGN_DOWN((uintptr_t)block, sizeof *holder);
	for (struct block_home at = block_table_home(table, address); at.bucket != holder;
	     at.bucket = next_bucket(table, at.bucket, address))
		*block_home_passed_count(at) -= *block_home_passed_count(at) < UINT8_MAX;
	holder->tags &= ~(UINT64_C(0xff) << 8 * (block - holder->blocks));
	table->count--;
}

void block_table_shrink_if_sparse(struct block_table *table)
{
	unsigned bits = table->bits;
	if (bits >= SHRINKING_BITS && table->count < count_limit(bits - 2) / 2)
		resize(table, shrink);
}
