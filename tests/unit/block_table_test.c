#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "collector/accounting/block_table.h"

enum { ADDRESSES = 700000 };

static uint64_t address_of(uint32_t number)
{
	return 0x7f0000000000 + (uint64_t)number * 32;
}

static void insert(struct block_table *table, uint32_t number)
{
	if (table->count >= table->count_limit)
		block_table_grow(table);
	struct block *slot = block_table_probe(table, address_of(number));
	assert_int_equal(slot->key, 0);
	block_table_fill(table, slot, address_of(number), number % 1000, number, ~number);
	table->extras[slot - table->slots].generation = number;
}

static void expect_contents(const struct block_table *table, const bool *present)
{
	size_t count = 0;
	for (uint32_t number = 0; number < ADDRESSES; number++) {
		const struct block *block = block_table_probe(table, address_of(number));
		assert_int_equal(block->key != 0, present[number]);
		count += present[number];
		assert_true(!present[number] || (block->info == number && block_lane(block) == number % 1000 &&
						 table->extras[block - table->slots].generation == number));
	}
	assert_int_equal(table->count, count);
}

static void agrees_with_an_array_through_growth_and_shrinking(UNUSED void **state)
{
	static bool present[ADDRESSES];
	struct block_table table;
	unsigned seed = 1;
	block_table_init(&table);
	block_table_keep_extras(&table);
	for (uint32_t number = 0; number < ADDRESSES; number++) {
		insert(&table, number);
		present[number] = true;
	}
	block_table_grow(&table);
	size_t largest_mask = table.mask;
	for (int i = 0; i < 4 * ADDRESSES; i++) {
		uint32_t number = rand_r(&seed) % ADDRESSES;
		if (present[number])
			block_table_remove(&table, block_table_probe(&table, address_of(number)));
		present[number] = i % 50 == 0;
		if (present[number])
			insert(&table, number);
	}
	expect_contents(&table, present);
	block_table_shrink_if_sparse(&table);
	assert_true(table.mask < largest_mask);
	expect_contents(&table, present);
	block_table_deinit(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_an_array_through_growth_and_shrinking) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
