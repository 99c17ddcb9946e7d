/* Curves that rise during start-up, in a program that then hardly calls the allocator. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/profile/curve.h"

enum { POINTS = 160, STEP_MS = 40, START_UP_POINTS = 20, MB = 1000000 };

/* All 0 if there is none. */
static struct stretch find_growth(int64_t (*megabytes_after_start_up)(size_t point))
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
		       ? stretch
		       : (struct stretch){ 0 };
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

static int64_t steps_up_late(size_t point)
{
	return point > 150 ? 6 : 0;
}

static int64_t leaks_late(size_t point)
{
	return point > 100 ? ((int64_t)point - 100) / 4 : 0;
}

static int64_t leaks_all_along(size_t point)
{
	return (int64_t)(point - START_UP_POINTS) / 4;
}

static int64_t bursts_again(size_t point)
{
	return point > 80 ? 2 * (int64_t)MIN(point - 80, (size_t)START_UP_POINTS) : 0;
}

static void a_first_burst_that_comes_again_is_no_start_up(UNUSED void **state)
{
	struct stretch leak = find_growth(bursts_again);
	assert_int_equal(leak.first, 0);
	assert_int_equal(leak.last, 100);
}

static int64_t loads_as_much_in_one_step(size_t point)
{
	return point > 100 ? 2 * START_UP_POINTS : 0;
}

static int64_t leaks_more_and_for_longer(size_t point)
{
	return point > 100 ? 2 * ((int64_t)point - 100) : 0;
}

static void a_high_rise_of_another_length_is_judged_without_the_start_up(UNUSED void **state)
{
	assert_int_equal(find_growth(loads_as_much_in_one_step).last, 0);
	struct stretch leak = find_growth(leaks_more_and_for_longer);
	assert_int_equal(leak.first, 100);
	assert_in_range(leak.bytes_per_second, 49 * MB, 51 * MB);
}

static void the_start_up_is_no_part_of_a_later_rise(UNUSED void **state)
{
	assert_int_equal(find_growth(steps_up_late).last, 0);
	struct stretch leak = find_growth(leaks_late);
	assert_in_range(leak.first, 100, 104);
	assert_in_range(leak.bytes_per_second, 5.5 * MB, 7 * MB);
	assert_int_equal(find_growth(leaks_all_along).first, START_UP_POINTS);
}

static void an_array_that_doubles_is_found_whenever_the_run_ends(UNUSED void **state)
{
	struct trend_point points[POINTS];
	int64_t live[POINTS];
	for (size_t i = 0; i < POINTS; i++) {
		points[i] = (struct trend_point){ .ms = i * STEP_MS, .allocations = i * 100, .frees = i * 100 };
		/* It fills a little more slowly as time goes on. */
		for (live[i] = MB; (size_t)live[i] / MB * (100 + live[i] / MB / 16) < i * 100;)
			live[i] *= 2;
	}
	struct stretch stretch;
	for (size_t count = 50; count <= POINTS; count++)
		assert_true(curve_find_growth(&(struct curve){ points, live, count, 256, .includes_start_up = true },
					      &stretch));
}

/* The buffer begins at `first` and doubles for the last time at `last`, where all calls end. */
static bool doubling_buffer_grows(size_t first, size_t last, uint64_t other_calls_per_point)
{
	struct trend_point points[POINTS];
	int64_t live[POINTS];
	uint64_t calls = 0;
	for (size_t i = 0; i < POINTS; i++) {
		live[i] = i < first ? 0 : 64 * MB;
		for (size_t due = last - first; i >= first && i - first < due; due /= 2)
			live[i] /= 2;
		calls += (i && live[i] > live[i - 1]) + (i > first && i <= last) * other_calls_per_point;
		points[i] = (struct trend_point){ .ms = i * 10 * STEP_MS, .allocations = calls, .frees = calls };
	}
	struct stretch stretch;
	return curve_find_growth(&(struct curve){ points, live, POINTS, 256, .includes_start_up = true }, &stretch);
}

static void an_array_that_doubles_until_the_program_falls_silent_is_found(UNUSED void **state)
{
	for (size_t last = 16; last < POINTS * 0.45; last++) {
		assert_true(doubling_buffer_grows(0, last, 0));
		assert_true(doubling_buffer_grows(0, last, 100));
	}
	assert_true(doubling_buffer_grows(0, 90, 0));
	assert_true(doubling_buffer_grows(100, 135, 0));
	assert_true(doubling_buffer_grows(100, 120, 0));
}

static void one_large_swing_does_not_hide_a_later_rise(UNUSED void **state)
{
	assert_int_equal(find_growth(holds_much_once_and_rises_later).last, POINTS - 1);
}

static void a_late_step_within_the_swings_is_no_growth(UNUSED void **state)
{
	assert_int_equal(find_growth(swings_and_ends_higher).last, 0);
	assert_true(find_growth(swings_and_keeps_rising).last > 150);
}

/* The points are half a second apart, and the leak stops 20 ms after one of them. */
static double rate_of_leak_between_idle_times(uint64_t later_calls_per_ms)
{
	enum { COUNT = 24, GAP_MS = 500, FROM_MS = 5000, BUSY_MS = 3020 };
	struct trend_point points[COUNT];
	int64_t live[COUNT];
	for (size_t i = 0; i < COUNT; i++) {
		uint64_t ms = i * GAP_MS, since_ms = ms - MIN(ms, FROM_MS), busy_ms = MIN(since_ms, BUSY_MS);
		uint64_t frees = busy_ms + (since_ms - busy_ms) * later_calls_per_ms;
		points[i] = (struct trend_point){ .ms = ms, .allocations = frees + busy_ms, .frees = frees };
		live[i] = 1000 * (int64_t)busy_ms;
	}
	struct stretch stretch;
	return curve_find_growth(&(struct curve){ points, live, COUNT, 256, .includes_start_up = true }, &stretch)
		       ? stretch.bytes_per_second
		       : 0;
}

static void a_leak_whose_work_ends_just_after_a_point_is_found(UNUSED void **state)
{
	assert_in_range(rate_of_leak_between_idle_times(0), 0.99 * MB, 1.01 * MB);
	assert_int_equal(rate_of_leak_between_idle_times(1), 0);
}

static void what_a_load_gives_back_is_not_taken_off_the_growth(UNUSED void **state)
{
	struct trend_point points[POINTS];
	int64_t live[POINTS];
	for (size_t i = 0; i < POINTS; i++) {
		points[i] = (struct trend_point){ .ms = i * STEP_MS, .allocations = i * 1001, .frees = i * 1000 };
		live[i] = MB * (i == 0 ? 0 : i <= 3 ? 1000 : 200 + (int64_t)i - 4);
	}
	struct stretch leak;
	assert_true(curve_find_growth(&(struct curve){ points, live, POINTS, .least_bytes = 256 }, &leak));
	assert_int_equal(leak.first, 1);
	assert_int_equal(leak.bytes, (POINTS - 1 - 4) * MB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_late_step_within_the_swings_is_no_growth),
		cmocka_unit_test(the_start_up_is_no_part_of_a_later_rise),
		cmocka_unit_test(an_array_that_doubles_is_found_whenever_the_run_ends),
		cmocka_unit_test(an_array_that_doubles_until_the_program_falls_silent_is_found),
		cmocka_unit_test(a_first_burst_that_comes_again_is_no_start_up),
		cmocka_unit_test(a_high_rise_of_another_length_is_judged_without_the_start_up),
		cmocka_unit_test(a_leak_whose_work_ends_just_after_a_point_is_found),
		cmocka_unit_test(what_a_load_gives_back_is_not_taken_off_the_growth),
		cmocka_unit_test(one_large_swing_does_not_hide_a_later_rise)
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
