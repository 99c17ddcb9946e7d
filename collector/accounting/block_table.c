#include "collector/accounting/block_table.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "common/base/memory.h"
#include "common/base/newer_linux.h"

enum {
	SMALLEST_BITS = REGION_ADDRESS_BITS - BUCKET_ADDRESS_BITS,
	/* A table of up to 2 MiB is kept sparse, and one of up to 16 MiB never shrinks. */
	SMALL_BITS = 14,
	SHRINKING_BITS = 18,
	BUCKETS_PER_RELEASE = HUGE_PAGE_BYTES / sizeof(struct block_bucket),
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

static void allocate(struct block_table *table, unsigned bits)
{
	size_t buckets = (size_t)1 << bits;
	*table = (struct block_table){ map_zeroed(buckets * sizeof *table->buckets), .mask = buckets - 1,
				       .count_limit = count_limit(bits), .bits = bits };
	table->offset_mask = table->mask << BUCKET_ADDRESS_BITS;
	/* The address itself already moves by a region's size. */
	table->region_factor = (BLOCK_HASH_FACTOR >> (64 - REGION_FRACTION_BITS - BUCKET_ADDRESS_BITS - bits)) -
			       (UINT64_C(1) << (REGION_ADDRESS_BITS + REGION_FRACTION_BITS));
}

void block_table_init(struct block_table *table)
{
	allocate(table, SMALLEST_BITS);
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

/* Provides the part of the new table that the old one's next buckets move to. A page that is read before it is written
 * would fault twice. Linux before 5.14 refuses this, and then it does. */
static void populate(const struct block_table *table, const struct block_table *old, size_t first)
{
	size_t count = MIN((size_t)BUCKETS_PER_POPULATING, old->mask + 1);
	madvise(&table->buckets[first << table->bits >> old->bits],
		(count << table->bits >> old->bits) * sizeof *table->buckets, MADV_POPULATE_WRITE);
}

/* A block that is away from its home, in either table, waits until the end. So the new table is touched in order,
 * while the old one gives its memory back. */
static void resize(struct block_table *table, unsigned bits)
{
	enum { PREFETCH_COUNT = 16 };
	struct block_table old = *table;
	ARRAY(struct moved_block) strays = { 0 };
	allocate(table, bits);
	if (old.extras)
		block_table_keep_extras(table);
	for (size_t i = 0; i <= old.mask; i++) {
		if (i % BUCKETS_PER_POPULATING == 0)
			populate(table, &old, i);
		block_bucket_prefetch(&old.buckets[(i + PREFETCH_COUNT) & old.mask]);
		for (uint64_t used = old.buckets[i].tags & TAG_HIGH_BITS; used; used &= used - 1) {
			const struct block *block = block_bucket_slot(&old.buckets[i], used);
			struct moved_block moved = { .block = *block };
			if (old.extras)
				moved.extra = *block_table_extra(&old, block);
			struct block *slot =
				block_table_home(&old, block_address(block)).bucket == &old.buckets[i]
					? block_table_try_add_at(table, block_table_home(table, block_address(block)))
					: NULL;
			if (LIKELY(slot))
				fill_slot(table, slot, moved);
			else
				*ARRAY_APPEND(&strays) = moved;
		}
		if ((i + 1) % BUCKETS_PER_RELEASE == 0)
			madvise(&old.buckets[i + 1 - BUCKETS_PER_RELEASE], HUGE_PAGE_BYTES, MADV_DONTNEED);
	}
	block_table_deinit(&old);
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
	if (bits >= SMALL_BITS)
		madvise(table->buckets, (table->mask + 1) * sizeof *table->buckets, MADV_HUGEPAGE);
}

struct block *block_table_add(struct block_table *table, uint64_t address)
{
	if (table->count >= table->count_limit)
		resize(table, table->bits + 1);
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
		resize(table, bits - 1);
}
