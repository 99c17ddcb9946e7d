/* Curves that rise during start-up, in a program that then hardly calls the allocator. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/profile/curve.h"

enum { POINTS = 160, STEP_MS = 40, START_UP_POINTS = 20, MB = 1000000 };

/* The point at which the growth ends, or 0 if there is none. */
static size_t end_of_growth(int64_t (*megabytes_after_start_up)(size_t point))
{
	struct trend_point points[POINTS];
	int64_t live[POINTS];
	for (size_t i = 0; i < POINTS; i++) {
		uint64_t calls = MIN(i, (size_t)8) * 20000;
		points[i] = (struct trend_point){ .ms = i * STEP_MS, .allocations = calls, .frees = calls };
		live[i] = MB * (2 * (int64_t)MIN(i, (size_t)START_UP_POINTS) +
				(i > START_UP_POINTS ? megabytes_after_start_up(i) : 0));
	}
	struct stretch stretch;
	return curve_find_growth(&(struct curve){ points, live, POINTS, 256, .includes_start_up = true }, &stretch)
		       ? stretch.last
		       : 0;
}

static int64_t swings_and_ends_higher(size_t point)
{
	return point > 120 ? 1 : point % 25 > 10 ? 2 : 0;
}

static int64_t swings_and_keeps_rising(size_t point)
{
	return (int64_t)point / 4 + swings_and_ends_higher(point);
}

static int64_t holds_much_once_and_rises_later(size_t point)
{
	return point > 82 ? (int64_t)point - 82 : point == 30 ? 80 : 0;
}

static void one_large_swing_does_not_hide_a_later_rise(UNUSED void **state)
{
	assert_int_equal(end_of_growth(holds_much_once_and_rises_later), POINTS - 1);
}

static void a_late_step_within_the_swings_is_no_growth(UNUSED void **state)
{
	assert_int_equal(end_of_growth(swings_and_ends_higher), 0);
	assert_true(end_of_growth(swings_and_keeps_rising) > 150);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_late_step_within_the_swings_is_no_growth),
					    cmocka_unit_test(one_large_swing_does_not_hide_a_later_rise) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
