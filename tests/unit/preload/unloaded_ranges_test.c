#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "preload/unwind/unloaded_ranges.h"

static void a_module_between_two_unloaded_ones_is_not_held(UNUSED void **state)
{
	struct unloaded_ranges ranges = { 0 };
	for (int i = 0; i < 100; i++) {
		unloaded_ranges_add(&ranges, (struct address_range){ 100, 200 });
		unloaded_ranges_add(&ranges, (struct address_range){ 300, 400 });
	}
	for (uintptr_t address = 0; address < 500; address++)
		assert_int_equal(unloaded_ranges_hold(&ranges, address), address / 100 % 2);
}

static void none_is_forgotten_when_there_are_too_many(UNUSED void **state)
{
	enum { COUNT = 101 };
	struct unloaded_ranges ranges = { 0 };
	for (uintptr_t i = 0; i < COUNT; i++)
		unloaded_ranges_add(&ranges, (struct address_range){ i * 37 % COUNT * 20, i * 37 % COUNT * 20 + 10 });
	for (uintptr_t i = 0; i < COUNT; i++)
		assert_true(unloaded_ranges_hold(&ranges, i * 20) && unloaded_ranges_hold(&ranges, i * 20 + 9));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_module_between_two_unloaded_ones_is_not_held),
					    cmocka_unit_test(none_is_forgotten_when_there_are_too_many) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
