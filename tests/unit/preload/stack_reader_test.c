#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <sys/mman.h>

#include "preload/unwind/stack_reader.h"

enum { PAGE = MACHINE_MIN_PAGE_BYTES };

static uintptr_t map_pages(size_t count)
{
	void *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_true(pages != MAP_FAILED);
	return (uintptr_t)pages;
}

static void only_the_forgotten_pages_are_asked_for_again(UNUSED void **state)
{
	uintptr_t start = map_pages(40), hole = start + 20UL * PAGE, end = start + 40UL * PAGE;
	assert_true(readable_span(start, end));
	mprotect((void *)hole, PAGE, PROT_NONE);
	readable_forget(hole, 1);
	assert_true(readable_known_end(hole) <= hole);
	assert_true(readable_known_end(hole - 1) == hole && readable_known_end(hole + PAGE) > hole + PAGE);
	assert_false(readable_span(start, end));
	readable_forget(0, SIZE_MAX / 2);
	assert_true(readable_known_end(start) <= start);
}

static void a_large_range_is_forgotten_up_to_its_edge(UNUSED void **state)
{
	uintptr_t start = map_pages(40), middle = start + 20UL * PAGE;
	assert_true(readable_span(start, start + 40UL * PAGE));
	readable_forget(middle, UINT64_C(1) << 29);
	for (uintptr_t page = start; page < start + 40UL * PAGE; page += PAGE)
		assert_int_equal(readable_known_end(page) > page, page < middle);
}

static void a_remembered_range_vouches_only_for_itself_and_until_a_loss(UNUSED void **state)
{
	uintptr_t start = map_pages(40), last = start + 39UL * PAGE, hole = start + 20UL * PAGE;
	struct readable_range latest = { 0 };
	mprotect((void *)start, PAGE, PROT_NONE);
	mprotect((void *)last, PAGE, PROT_NONE);
	assert_true(readable_span_again(&latest, start + PAGE, last));
	assert_false(readable_span_again(&latest, start + PAGE - 1, last));
	assert_false(readable_span_again(&latest, start + PAGE, last + 1));
	assert_true(readable_span_again(&latest, hole, last));
	LOSING(hole, PAGE, mprotect((void *)hole, PAGE, PROT_NONE));
	assert_false(readable_span_again(&latest, hole, last));
}

static void a_range_is_unreadable_while_it_is_being_lost(UNUSED void **state)
{
	uintptr_t start = map_pages(3), middle = start + PAGE, end = start + 3UL * PAGE;
	assert_true(readable_span(start, end));
	struct readable_loss *outer = readable_begin_loss(middle, 1);
	readable_end_loss(readable_begin_loss(start, 1), start, 1);
	assert_false(readable_span(middle + 8, middle + 16));
	readable_end_loss(outer, middle, 1);
	assert_true(readable_span(start, end));
}

static void losses_that_never_end_are_dropped(UNUSED void **state)
{
	uintptr_t first = map_pages(1), second = map_pages(1), last = map_pages(1);
	readable_begin_loss(first, PAGE);
	int refusals = 0;
	while (refusals < 1000000 && !readable_span(first, first + 1))
		refusals++;
	assert_in_range(refusals, 1000, 100000);
	for (int i = 0; i < 1000; i++)
		readable_begin_loss(second, PAGE);
	struct readable_loss *loss = readable_begin_loss(last, PAGE);
	assert_false(readable_span(last, last + 1));
	readable_end_loss(loss, last, PAGE);
}

static void another_stack_is_not_trusted_for_having_been_readable(UNUSED void **state)
{
	struct stack_reader reader = { .tid = gettid() };
	uintptr_t start = map_pages(2), value;
	*(uintptr_t *)(start + PAGE) = 77;
	assert_true(readable_span(start, start + 2UL * PAGE));
	stack_reader_begin(&reader, start + 64);
	assert_true(stack_reader_load(&reader, start + PAGE, &value) && value == 77);
	assert_false(reader.is_repeatable);
	munmap((void *)(start + PAGE), PAGE);
	stack_reader_begin(&reader, start + 64);
	assert_false(stack_reader_load(&reader, start + PAGE, &value));
	assert_false(stack_reader_load(&reader, start + 65, &value));
}

static void a_step_widens_the_window_only_once_it_has_found_code(UNUSED void **state)
{
	struct stack_reader reader = { .tid = gettid() };
	uintptr_t start = map_pages(2), sp = start + PAGE - 32, cfa = start + PAGE + 32;
	stack_reader_begin(&reader, sp - 8);
	stack_reader_enter_frame(&reader, 0x1234, sp, cfa, cfa - sizeof cfa);
	assert_true(reader.window_end < cfa);
	((uintptr_t *)cfa)[-1] = (uintptr_t)map_pages;
	stack_reader_begin(&reader, sp - 8);
	stack_reader_enter_frame(&reader, 0x1234, sp, cfa, cfa - sizeof cfa);
	assert_true(reader.window_end > cfa);
	stack_reader_begin(&reader, sp - 8);
	stack_reader_leave_frame(&reader, sp, false);
	stack_reader_enter_frame(&reader, 0x1234, sp, cfa, cfa - sizeof cfa);
	assert_true(reader.window_end < cfa);
}

static void *find_own_stack(void *found)
{
	struct address_range stack = libc_thread_stack(machine_thread_pointer());
	uintptr_t here = (uintptr_t)CALL_FRAME;
	*(size_t *)found = here > stack.start && here < stack.end ? stack.end - stack.start : 0;
	return NULL;
}

static void each_thread_finds_its_own_stack(UNUSED void **state)
{
	size_t bytes;
	find_own_stack(&bytes);
	assert_true(bytes > 0);
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, (void *)map_pages(256), 256UL * PAGE);
	assert_int_equal(pthread_create(&thread, &attributes, find_own_stack, &bytes), 0);
	pthread_join(thread, NULL);
	assert_in_range(bytes, 250 * PAGE, 256 * PAGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_forgotten_pages_are_asked_for_again),
		cmocka_unit_test(a_large_range_is_forgotten_up_to_its_edge),
		cmocka_unit_test(a_remembered_range_vouches_only_for_itself_and_until_a_loss),
		cmocka_unit_test(a_range_is_unreadable_while_it_is_being_lost),
		cmocka_unit_test(losses_that_never_end_are_dropped),
		cmocka_unit_test(another_stack_is_not_trusted_for_having_been_readable),
		cmocka_unit_test(a_step_widens_the_window_only_once_it_has_found_code),
		cmocka_unit_test(each_thread_finds_its_own_stack),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
