#include "collector/accounting/block_table.h"

#include <sys/mman.h>

#include "common/base/memory.h"

enum { SMALLEST_BITS = 10, HUGE_PAGE_BYTES = 2 << 20, MOVED_SLOTS_PER_RELEASE = 1 << 18 };

static void *map_zeroed(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		out_of_memory();
	if (bytes >= HUGE_PAGE_BYTES)
		madvise(memory, bytes, MADV_HUGEPAGE);
	return memory;
}

/* A sparse table has fewer collisions to mispredict, which is worth its room until it crowds the program out of
 * the shared cache. */
static size_t count_limit(unsigned bits)
{
	size_t slots = (size_t)1 << bits;
	return bits <= 16 ? slots / 8 : bits <= 18 ? slots / 4 : bits <= 19 ? slots / 2 : slots / 4 * 3;
}

static void allocate(struct block_table *table, unsigned bits, bool with_extras)
{
	size_t slots = (size_t)1 << bits;
	table->slots = map_zeroed(slots * sizeof *table->slots);
	table->extras = with_extras ? map_zeroed(slots * sizeof *table->extras) : NULL;
	table->mask = slots - 1;
	table->shift = 64 - bits;
	table->count_limit = count_limit(bits);
}

void block_table_init(struct block_table *table)
{
	table->count = 0;
	allocate(table, SMALLEST_BITS, false);
}

void block_table_deinit(struct block_table *table)
{
	munmap(table->slots, (table->mask + 1) * sizeof *table->slots);
	if (table->extras)
		munmap(table->extras, (table->mask + 1) * sizeof *table->extras);
}

void block_table_keep_extras(struct block_table *table)
{
	if (!table->extras)
		table->extras = map_zeroed((table->mask + 1) * sizeof *table->extras);
}

static void resize(struct block_table *table, unsigned bits)
{
	struct block_table old = *table;
	allocate(table, bits, old.extras != NULL);
	for (size_t i = 0; i <= old.mask; i++) {
		if (old.slots[i].key) {
			struct block *slot = block_table_probe(table, block_address(&old.slots[i]));
			*slot = old.slots[i];
			if (old.extras)
				table->extras[slot - table->slots] = old.extras[i];
		}
		if ((i + 1) % MOVED_SLOTS_PER_RELEASE == 0)
			madvise(&old.slots[i + 1 - MOVED_SLOTS_PER_RELEASE],
				MOVED_SLOTS_PER_RELEASE * sizeof *old.slots, MADV_DONTNEED);
	}
	block_table_deinit(&old);
}

void block_table_grow(struct block_table *table)
{
	resize(table, 64 - table->shift + 1);
}

void block_table_shrink_if_sparse(struct block_table *table)
{
	unsigned bits = 64 - table->shift;
	if (bits > 20 && table->count < count_limit(bits - 2) / 2)
		resize(table, bits - 1);
}
