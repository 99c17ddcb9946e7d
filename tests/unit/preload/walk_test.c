#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <execinfo.h>

#include "preload/unwind/walk.h"
#include "tests/e2e/programs/through_rbx.h"

static struct walk_tables tables;
static struct walk walk;
static size_t obstacles;

/* The result must be the same as glibc's own. */
static NOINLINE void walk_and_compare(void)
{
	while (!walk_stack(&walk, CALL_FRAME)) {
		struct image image;
		assert_true(image_read(walk.obstacle, &image) && module_table_add(&tables.modules, &image));
		obstacles++;
	}
	void *expected[128];
	size_t end = backtrace(expected, ARRAY_LENGTH(expected)), count = end;
	/* Our own frame comes first, after that of a sanitizer's wrapper. */
	while (count && (uintptr_t)expected[end - count] != CALL_FRAME->return_address)
		count--;
	assert_int_equal(walk.kept_count + walk.fresh_count, count);
	for (size_t depth = 1; depth <= count; depth++)
		assert_int_equal(walk_frame_at(&walk, depth)->address, (uintptr_t)expected[end - depth]);
}

static NOINLINE void descend(int levels)
{
	volatile char room[1000];
	room[0] = 0;
	if (levels)
		descend(levels - 1);
	else
		walk_and_compare();
	room[1] = room[0];
}

static void a_walk_stops_at_each_new_module_and_reuses_the_outer_frames(UNUSED void **state)
{
	assert_true(step_cache_init(&tables.steps));
	walk_reset(&walk, &tables, gettid());
	size_t fresh_counts[3];
	for (volatile int round = 0; round < 3; round++) {
		descend(40 + round / 2);
		fresh_counts[round] = walk.fresh_count;
	}
	assert_true(obstacles >= 2 && fresh_counts[0] > 40);
	assert_int_equal(fresh_counts[1], 0);
	assert_int_equal(fresh_counts[2], 2);
}

static NOINLINE void twice_through_rbx(void)
{
	through_rbx(walk_and_compare);
	__asm__ volatile("");
}

static void (*volatile at_bottom)(void);

static NOINLINE void descend_to(int levels)
{
	if (levels)
		descend_to(levels - 1);
	else
		through_rbx(at_bottom);
	__asm__ volatile("");
}

/* Otherwise a signal that interrupts a PLT entry under a deep stack could take longer than its timer's period. */
static void only_the_frames_within_one_that_needs_other_registers_are_walked_slowly(UNUSED void **state)
{
	at_bottom = walk_and_compare;
	descend_to(40);
	assert_true(walk.registers[REGISTER_SP] == walk.fresh[1].sp);
	at_bottom = twice_through_rbx;
	descend_to(40);
	assert_true(walk.registers[REGISTER_SP] == walk.fresh[3].sp);
	assert_int_equal(walk.known_count, 0);
}

static void the_step_cache_grows_and_forgets(UNUSED void **state)
{
	step_cache cache = NULL;
	assert_true(step_cache_init(&cache));
	for (int round = 0; round < 3; round++)
		for (int32_t i = 1; i <= 10000; i++)
			step_cache_add(&cache, 0x10000 + 5 * i, STEP(STEP_FROM_SP, 0, i, -8));
	step_cache_forget(&cache, 0x10000, 0x10000 + 5 * 5000);
	for (int32_t i = 1; i <= 10000; i++)
		assert_int_equal(step_table_find(cache, 0x10000 + 5 * i).cfa_offset, i > 5000 ? i : 0);
	step_cache_deinit(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_walk_stops_at_each_new_module_and_reuses_the_outer_frames),
		cmocka_unit_test(only_the_frames_within_one_that_needs_other_registers_are_walked_slowly),
		cmocka_unit_test(the_step_cache_grows_and_forgets),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
