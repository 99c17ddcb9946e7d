#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/macros.h"
#include "common/symbols/range_index.h"

static void answers_are_the_same_before_and_after_sorting(UNUSED void **state)
{
	struct range_index index = { 0 };
	range_index_add(&index, 500, 600, 4);
	range_index_add(&index, 120, 130, 2);
	range_index_add(&index, 100, 400, 1);
	range_index_add(&index, 140, 150, 3);
	for (int round = 0; round < 50; round++) {
		uint64_t value = 0;
		assert_true(range_index_highest(&index, 120, &value) && value == 2);
		assert_true(range_index_lowest(&index, 120, &value) && value == 1);
		assert_true(range_index_highest(&index, 150, &value) && value == 1);
		assert_true(range_index_highest(&index, 599, &value) && value == 4);
		assert_false(range_index_highest(&index, 99, &value));
		assert_false(range_index_highest(&index, 400, &value));
	}
	uint64_t value = 0;
	range_index_add(&index, 50, 60, 5);
	assert_true(range_index_highest(&index, 55, &value) && value == 5);
	range_index_deinit(&index);
}

static void ranges_are_found_whichever_bits_of_their_starts_differ(UNUSED void **state)
{
	enum { COUNT = 1000, STRIDE = 619, LOWEST = 16 };
	for (unsigned shift = 0; shift <= 54; shift += 3) {
		struct range_index index = { 0 };
		for (uint64_t i = 0; i < COUNT; i++) {
			uint64_t rank = i * STRIDE % COUNT;
			range_index_add(&index, LOWEST + (rank << shift), LOWEST + ((rank + 1) << shift), rank);
		}
		for (uint64_t rank = 0, value = 0; rank < COUNT; rank++)
			assert_true(range_index_lowest(&index, LOWEST + (rank << shift), &value) && value == rank);
		range_index_deinit(&index);
	}
}

static void code_that_the_linker_dropped_covers_nothing(UNUSED void **state)
{
	struct range_index index = { 0 };
	range_index_add(&index, 0, 0x5000, 1);
	range_index_add(&index, 0x1000, 0x1000, 2);
	range_index_add(&index, UINT64_MAX, 0x5000, 3);
	uint64_t value;
	assert_false(range_index_lowest(&index, 0x1000, &value));
	range_index_deinit(&index);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(answers_are_the_same_before_and_after_sorting),
		cmocka_unit_test(ranges_are_found_whichever_bits_of_their_starts_differ),
		cmocka_unit_test(code_that_the_linker_dropped_covers_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
