#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "collector/accounting/block_table.h"

enum { ADDRESSES = 700000 };

/* A third are so close together that their buckets overflow, and a third are aligned to pages. */
static uint64_t address_of(uint32_t number)
{
	static const uint64_t strides[] = { 8, 48, 4096 };
	return ((uint64_t)(number % 3 + 1) << 40) + number / 3 * strides[number % 3];
}

static void insert(struct block_table *table, uint32_t number)
{
	uint64_t address = address_of(number);
	struct block *block = block_table_try_add(table, address) ?: block_table_add(table, address);
	*block = (struct block){ block_key(address, number % 1000), number, ~number };
	block_table_extra(table, block)->generation = number;
}

static void take_out(struct block_table *table, uint32_t number)
{
	struct block *block = block_table_try_take(table, address_of(number));
	if (!block)
		block_table_remove(table, block = block_table_find(table, address_of(number)));
	assert_int_equal(block->info, number);
}

static void expect_contents(struct block_table *table, const bool *present)
{
	size_t count = 0, visited = 0;
	const struct block *block;
	for (uint32_t number = 0; number < ADDRESSES; number++) {
		block = block_table_find(table, address_of(number));
		assert_int_equal(block != NULL, present[number]);
		count += present[number];
		assert_true(!block || (block->info == number && block_lane(block) == number % 1000 &&
				       block_table_extra(table, block)->generation == number &&
				       !block_table_try_add(table, address_of(number))));
	}
	for (size_t position = 0; (block = block_table_next(table, &position)); visited++)
		assert_true(present[block->info]);
	assert_int_equal(table->count, count);
	assert_int_equal(visited, count);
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
	expect_contents(&table, present);
	size_t largest_mask = table.mask;
	for (int i = 0; i < 4 * ADDRESSES; i++) {
		uint32_t number = rand_r(&seed) % ADDRESSES;
		if (present[number])
			take_out(&table, number);
		present[number] = i % 50 == 0;
		if (present[number])
			insert(&table, number);
	}
	expect_contents(&table, present);
	block_table_shrink_if_sparse(&table);
	assert_true(table.mask < largest_mask);
	expect_contents(&table, present);
	for (uint32_t number = 0; number < ADDRESSES; number++) {
		if (!present[number])
			insert(&table, number);
		present[number] = true;
	}
	assert_int_equal(table.mask, largest_mask);
	expect_contents(&table, present);
	block_table_deinit(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_an_array_through_growth_and_shrinking) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
