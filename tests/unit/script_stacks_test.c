/* Splicing script frames among native ones, and refusing records that a sound library never sends. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "collector/accounting/stack_numbers.h"

/* Return addresses: the interpreter's are from 0x100 to 0x1ff. */
enum { MAIN = 0x11, LOOP = 0x111, LOOP_ELSEWHERE = 0x121, GLUE = 0x131, EXTENSION = 0x211 };

struct fixture {
	struct pending_definitions definitions;
	struct stack_table table;
	struct script_frames frames;
	struct script_stack stack;
	uint32_t traces[WIRE_MAX_FRAMES + 1];
	struct buffer text;
};

static int set_up(void **state)
{
	struct fixture *f = *state = must_calloc(1, sizeof *f);
	const uint64_t range[] = { 0x100, 0x200 };
	stack_table_init(&f->table, &f->definitions, NULL);
	assert_true(script_frames_take_runtime(&f->frames, WIRE_RUBY, cursor_over(range, sizeof range)));
	assert_true(script_stack_take_name(&f->stack, &f->frames, &f->table, 1 << 16 | 1, cursor_over("a\0x.rb", 6)));
	assert_true(script_stack_take_name(&f->stack, &f->frames, &f->table, 2 << 16 | 2, cursor_over("b", 1)));
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	buffer_deinit(&f->text);
	free(f->stack.nodes.items);
	script_frames_deinit(&f->frames);
	stack_table_deinit(&f->table);
	pending_definitions_deinit(&f->definitions);
	free(f);
	return 0;
}

/* The spliced stack, innermost first. */
static const char *splice_in(struct fixture *f, size_t kept, const uint64_t *fresh, size_t count)
{
	f->text.length = 0;
	uint32_t trace = script_stack_splice(&f->stack, &f->frames, &f->table, f->traces, kept, fresh, count);
	uint32_t node = script_stack_store_native(&f->stack, kept + count);
	assert_int_equal(script_stack_splice_stored(&f->stack, &f->frames, &f->table, node), trace);
	for (; trace; trace = f->table.traces.items[trace - 1].parent) {
		const struct frame_definition *frame =
			&f->table.frames.items[f->table.traces.items[trace - 1].frame - 1];
		if (frame->module_name)
			buffer_printf(&f->text, "%s ", frame->source.function);
		else
			buffer_printf(&f->text, "%x ", (unsigned)frame->address + 1);
	}
	return f->text.bytes;
}

static void follows_changes_of_either_stack(void **state)
{
	struct fixture *f = *state;
	assert_true(script_stack_take_frame(&f->stack, wire_script_frame(0, 2, 1)));
	assert_true(script_stack_take_frame(&f->stack, wire_script_frame(1, 5, 2)));
	assert_string_equal(splice_in(f, 0, (uint64_t[]){ GLUE, LOOP, EXTENSION, GLUE, LOOP, MAIN }, 6),
			    "131 b 211 a 11 ");
	assert_string_equal(splice_in(f, 4, (uint64_t[]){ EXTENSION, LOOP_ELSEWHERE }, 2), "211 b 211 a 11 ");
	assert_string_equal(splice_in(f, 3, (uint64_t[]){ LOOP, GLUE }, 2), "b a 11 ");
	assert_true(script_stack_take_depth(&f->stack, 1));
	assert_string_equal(splice_in(f, 3, NULL, 0), "131 a 11 ");
	assert_true(script_stack_take_depth(&f->stack, 0));
	assert_string_equal(splice_in(f, 3, NULL, 0), "131 111 11 ");
}

static void stored_stack_takes_the_current_script_frames(void **state)
{
	struct fixture *f = *state;
	uint64_t native[] = { GLUE, LOOP, MAIN };
	assert_true(script_stack_take_frame(&f->stack, wire_script_frame(0, 2, 1)));
	assert_string_equal(splice_in(f, 0, native, 3), "131 a 11 ");
	uint32_t node = script_stack_store_native(&f->stack, 3);
	assert_string_equal(splice_in(f, 2, (uint64_t[]){ EXTENSION }, 1), "211 a 11 ");
	assert_true(script_stack_take_frame(&f->stack, wire_script_frame(0, 2, 2)));
	uint32_t trace = script_stack_splice_stored(&f->stack, &f->frames, &f->table, node);
	assert_string_equal(splice_in(f, 3, NULL, 0), "211 b 11 ");
	assert_string_equal(splice_in(f, 2, native, 1), "131 b 11 ");
	assert_int_equal(f->traces[3], trace);
}

static void stored_stacks_with_other_callers_do_not_share_traces(void **state)
{
	struct fixture *f = *state;
	assert_true(script_stack_take_frame(&f->stack, wire_script_frame(0, 2, 1)));
	assert_true(script_stack_take_frame(&f->stack, wire_script_frame(1, 4, 2)));
	assert_string_equal(splice_in(f, 0, (uint64_t[]){ LOOP, EXTENSION, LOOP, MAIN }, 4), "b 211 a 11 ");
	uint32_t node = script_stack_store_native(&f->stack, 4), trace = f->traces[4];
	assert_string_equal(splice_in(f, 2, (uint64_t[]){ LOOP, GLUE }, 2), "b a 11 ");
	assert_int_equal(script_stack_splice_stored(&f->stack, &f->frames, &f->table, node), trace);
	assert_string_equal(splice_in(f, 3, (uint64_t[]){ GLUE, LOOP_ELSEWHERE }, 2), "131 b a 11 ");
}

static void numbers_cannot_pile_up_nodes(void **state)
{
	struct fixture *f = *state;
	static const uint64_t native[1000];
	struct stack_numbers numbers = { 0 };
	size_t rounds = 0;
	do
		script_stack_splice(&f->stack, &f->frames, &f->table, f->traces, 0, native, ARRAY_LENGTH(native));
	while (stack_numbers_set(&numbers, 1, 1, ARRAY_LENGTH(native), &f->stack) && ++rounds < 2000);
	assert_in_range(rounds, 1000, 1100);
	assert_true(stack_numbers_set(&numbers, 0, 1, ARRAY_LENGTH(native), &f->stack));
	assert_int_equal(f->stack.nodes.count, 1 + ARRAY_LENGTH(native));
	free(numbers.items);
}

static void refuses_malformed_records(void **state)
{
	struct fixture *f = *state;
	assert_false(script_stack_take_depth(&f->stack, 1));
	assert_false(script_stack_take_frame(&f->stack, wire_script_frame(1, 1, 1)));
	assert_false(script_stack_take_frame(&f->stack, wire_script_frame(0, 1, 3)));
	assert_false(script_stack_take_frame(&f->stack, wire_script_frame(0, 1, WIRE_SCRIPT_SLOTS)));
	assert_false(script_stack_take_frame(&f->stack, wire_script_frame(0, WIRE_MAX_FRAMES + 1, 1)));
	assert_false(script_stack_take_name(&f->stack, &f->frames, &f->table, WIRE_SCRIPT_SLOTS, cursor_over("a", 1)));
	for (size_t depth = 0; depth < WIRE_MAX_SCRIPT_FRAMES; depth++)
		assert_true(script_stack_take_frame(&f->stack, wire_script_frame(depth, 9, 1)));
	assert_false(script_stack_take_frame(&f->stack, wire_script_frame(WIRE_MAX_SCRIPT_FRAMES, 9, 1)));
	assert_false(script_stack_take_frame(&f->stack, wire_script_frame(1, 8, 1)));
	/* A host beyond the native stack counts as its innermost frame. */
	assert_string_equal(splice_in(f, 0, (uint64_t[]){ LOOP, MAIN }, 2), "a 11 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(follows_changes_of_either_stack, set_up, tear_down),
		cmocka_unit_test_setup_teardown(stored_stack_takes_the_current_script_frames, set_up, tear_down),
		cmocka_unit_test_setup_teardown(stored_stacks_with_other_callers_do_not_share_traces, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(numbers_cannot_pile_up_nodes, set_up, tear_down),
		cmocka_unit_test_setup_teardown(refuses_malformed_records, set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
