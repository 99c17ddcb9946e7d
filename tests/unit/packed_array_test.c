#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/base/packed_array.h"

static void numbers_survive_each_widening(UNUSED void **state)
{
	static const struct {
		int64_t value;
		size_t item_bytes;
	} steps[] = { { INT8_MAX, 1 },      { INT8_MIN, 1 },  { INT8_MAX + 1, 2 },           { INT16_MIN, 2 },
		      { INT16_MIN - 1, 4 }, { INT32_MAX, 4 }, { INT32_MAX + INT64_C(1), 8 }, { INT64_MIN, 8 },
		      { INT64_MAX, 8 } };
	struct packed_array array = { 0 };
	for (size_t i = 0; i < ARRAY_LENGTH(steps); i++) {
		packed_array_set(&array, i * 100, steps[i].value);
		assert_int_equal(array.item_bytes, steps[i].item_bytes);
		for (size_t at = 0; at < 1000; at++)
			assert_int_equal(packed_array_get(&array, at),
					 at % 100 || at / 100 > i ? 0 : steps[at / 100].value);
	}
	packed_array_deinit(&array);
}

static void zeros_take_no_memory(UNUSED void **state)
{
	struct packed_array array = { 0 };
	packed_array_set(&array, 1000, 0);
	packed_array_add(&array, 2000, 0);
	assert_int_equal(packed_array_take(&array, 3000), 0);
	assert_null(array.items);
}

static void a_sum_may_outgrow_its_parts(UNUSED void **state)
{
	struct packed_array array = { 0 };
	packed_array_add(&array, 7, -100);
	packed_array_add(&array, 7, -100);
	assert_int_equal(packed_array_take(&array, 7), -200);
	assert_int_equal(packed_array_get(&array, 7), 0);
	packed_array_deinit(&array);
}

static void a_search_passes_over_small_numbers_of_each_width(UNUSED void **state)
{
	for (int64_t large = 100; large < INT64_MAX / 1000; large *= 100) {
		struct packed_array array = { 0 };
		assert_int_equal(packed_array_find_beyond(&array, 0, 0), SIZE_MAX);
		packed_array_add(&array, 3, large - 1);
		packed_array_add(&array, 5, 1 - large);
		packed_array_add(&array, 8, -large);
		packed_array_add(&array, 9, large);
		assert_int_equal(packed_array_find_beyond(&array, 0, 0), 3);
		assert_int_equal(packed_array_find_beyond(&array, 0, large - 1), 8);
		assert_int_equal(packed_array_find_beyond(&array, 9, large - 1), 9);
		assert_int_equal(packed_array_find_beyond(&array, 0, large), SIZE_MAX);
		packed_array_deinit(&array);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_survive_each_widening),
		cmocka_unit_test(zeros_take_no_memory),
		cmocka_unit_test(a_sum_may_outgrow_its_parts),
		cmocka_unit_test(a_search_passes_over_small_numbers_of_each_width),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
