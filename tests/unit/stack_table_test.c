/* Each stack has one trace, through unloading and forgetting. */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "collector/accounting/stack_table.h"

enum { STACKS = 4000, DEPTH = 5, PROGRAM = 0x10000, PLUGIN = 0x20000, GENERATED = 0x30000, MODULE_BYTES = 0x1000 };

struct fixture {
	struct pending_definitions definitions;
	struct stack_table table;
	uint32_t named_frame;
	/* 0 stands for the named frame. */
	uint64_t addresses[STACKS][DEPTH];
	uint32_t traces[STACKS];
};

static void load(struct fixture *f, const char *path, uint64_t start)
{
	stack_table_load(&f->table, (struct module_identity){ must_strdup(path), start, .end = start + MODULE_BYTES },
			 false);
}

/* Some callers have more callees than a group holds. Some addresses differ only in bits that a group has no room for.
 */
static uint64_t draw_address(unsigned *seed, int depth)
{
	uint64_t offset = 2 + rand_r(seed) % (depth % 2 ? 20 : 2);
	const uint64_t choices[] = { PROGRAM + offset, GENERATED + offset, PLUGIN + offset,
				     PROGRAM + offset + (UINT64_C(1) << 62), 0 };
	return choices[rand_r(seed) % ARRAY_LENGTH(choices)];
}

static uint32_t trace_of(struct fixture *f, size_t stack)
{
	uint32_t trace = 0;
	for (const uint64_t *address = f->addresses[stack]; address < f->addresses[stack] + DEPTH; address++)
		trace = *address ? stack_table_extend(&f->table, trace, *address)
				 : stack_table_extend_by_frame(&f->table, trace, f->named_frame);
	return trace;
}

/* Returns whether the stack goes through the plugin. */
static bool expect_frames(struct fixture *f, size_t stack, uint32_t trace, const char *plugin)
{
	bool has_plugin = false;
	for (int depth = DEPTH; depth-- > 0; trace = f->table.traces.items[trace - 1].parent) {
		uint32_t frame = f->table.traces.items[trace - 1].frame;
		uint64_t address = f->addresses[stack][depth];
		if (address)
			assert_int_equal(f->table.frames.items[frame - 1].address, address - 1);
		else
			assert_int_equal(frame, f->named_frame);
		if (address - PLUGIN < MODULE_BYTES) {
			const struct module_identity *module = f->table.frames.items[frame - 1].module;
			assert_string_equal(module ? module->path : "", plugin);
			has_plugin = true;
		}
	}
	assert_int_equal(trace, 0);
	return has_plugin;
}

static int set_up(void **state)
{
	struct fixture *f = *state = must_calloc(1, sizeof *f);
	unsigned seed = 1;
	stack_table_init(&f->table, &f->definitions, NULL);
	load(f, "program", PROGRAM);
	load(f, "first", PLUGIN);
	f->named_frame = stack_table_add_named_frame(&f->table, "script", (struct source_frame){ .function = "f" });
	for (size_t stack = 0; stack < STACKS; stack++) {
		for (int depth = 0; depth < DEPTH; depth++)
			f->addresses[stack][depth] = draw_address(&seed, depth);
		f->traces[stack] = trace_of(f, stack);
	}
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	stack_table_deinit(&f->table);
	pending_definitions_deinit(&f->definitions);
	free(f);
	return 0;
}

static void expect_same_traces(struct fixture *f)
{
	for (size_t stack = 0; stack < STACKS; stack++) {
		uint32_t trace = trace_of(f, stack);
		expect_frames(f, stack, trace, "first");
		assert_int_equal(trace, f->traces[stack] ?: trace);
	}
}

static void expect_other_traces_in_second_plugin(struct fixture *f)
{
	stack_table_unload(&f->table, PLUGIN);
	load(f, "second", PLUGIN);
	for (size_t stack = 0; stack < STACKS; stack++) {
		uint32_t trace = trace_of(f, stack);
		bool has_plugin = expect_frames(f, stack, trace, "second");
		if (f->traces[stack])
			assert_int_equal(trace != f->traces[stack], has_plugin);
	}
}

static void load_first_plugin_again(struct fixture *f)
{
	stack_table_unload(&f->table, PLUGIN);
	load(f, "first", PLUGIN);
}

static void keep_every_third(struct fixture *f)
{
	size_t count = f->table.traces.count;
	uint32_t *new_ids = must_calloc(count + 1, sizeof *new_ids);
	for (size_t stack = 0; stack < STACKS; stack += 3)
		new_ids[f->traces[stack]] = true;
	stack_table_keep(&f->table, new_ids);
	assert_true(f->table.traces.count < count / 2);
	for (size_t stack = 0; stack < STACKS; stack++)
		f->traces[stack] = new_ids[f->traces[stack]];
	free(new_ids);
}

static void a_stack_keeps_its_trace(void **state)
{
	struct fixture *f = *state;
	size_t count = f->table.traces.count;
	expect_same_traces(f);
	assert_int_equal(f->table.traces.count, count);
}

static void a_library_that_comes_back_has_its_old_traces(void **state)
{
	expect_other_traces_in_second_plugin(*state);
	load_first_plugin_again(*state);
	expect_same_traces(*state);
}

static void kept_traces_are_found_until_their_library_goes(void **state)
{
	keep_every_third(*state);
	expect_other_traces_in_second_plugin(*state);
	load_first_plugin_again(*state);
	expect_same_traces(*state);
}

static void kept_traces_of_an_unloaded_library_wait_for_it(void **state)
{
	struct fixture *f = *state;
	expect_other_traces_in_second_plugin(f);
	keep_every_third(f);
	for (size_t stack = 0; stack < STACKS; stack++)
		expect_frames(f, stack, trace_of(f, stack), "second");
	load_first_plugin_again(f);
	expect_same_traces(f);
}

static void renewing_leaves_an_unloaded_librarys_addresses_alone(void **state)
{
	struct fixture *f = *state;
	stack_table_unload(&f->table, PLUGIN);
	ARRAY(uint32_t) replaced = { 0 };
	for (size_t frame = 1; frame <= f->table.frames.count; frame++)
		if (f->table.frames.items[frame - 1].address - GENERATED < MODULE_BYTES)
			*ARRAY_APPEND(&replaced) = frame;
	struct trace_renewal renewal;
	trace_renewal_init(&renewal, &f->table, replaced.items, replaced.count);
	for (size_t stack = 0; stack < STACKS; stack++)
		trace_renewal_apply(&renewal, &f->traces[stack]);
	trace_renewal_deinit(&renewal);
	free(replaced.items);
	load(f, "first", PLUGIN);
	for (size_t stack = 0; stack < STACKS; stack++)
		expect_frames(f, stack, trace_of(f, stack), "first");
}

static long peak_resident_kb(void)
{
	long kb = 0;
	char line[200];
	FILE *status = fopen("/proc/self/status", "r");
	assert_non_null(status);
	while (!kb && fgets(line, sizeof line, status))
		kb = strncmp(line, "VmHWM:", 6) == 0 ? strtol(line + 6, NULL, 10) : 0;
	fclose(status);
	return kb;
}

/* A collector forgets stacks when they have filled its memory. */
static void keeping_does_not_hold_two_tables_at_once(void **state)
{
	enum { TRACES = 1 << 20 };
	struct fixture *f = *state;
	mallopt(M_MMAP_THRESHOLD, 128 << 10);
	uint32_t trace = 0;
	while (f->table.traces.count < TRACES)
		trace = stack_table_extend(&f->table, trace, PROGRAM + 2);
	ARRAY_EXTEND(&f->table.in_file.of_trace, TRACES + 1);
	uint32_t *new_ids = must_calloc_populated(TRACES + 1, sizeof *new_ids);
	new_ids[trace] = true;
	long before_kb = peak_resident_kb();
	long table_kb = f->table.callees.groups.count * sizeof *f->table.callees.groups.items / 1024;
	stack_table_keep(&f->table, new_ids);
	assert_int_equal(new_ids[trace], f->table.traces.count);
	/* A sanitizer's allocator, for which this count is 0, holds freed blocks back. */
	if (mallinfo2().uordblks)
		assert_in_range(peak_resident_kb() - before_kb, 0, table_kb / 2);
	free(new_ids);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = { TEST(a_stack_keeps_its_trace),
					    TEST(a_library_that_comes_back_has_its_old_traces),
					    TEST(kept_traces_are_found_until_their_library_goes),
					    TEST(kept_traces_of_an_unloaded_library_wait_for_it),
					    TEST(renewing_leaves_an_unloaded_librarys_addresses_alone),
					    TEST(keeping_does_not_hold_two_tables_at_once) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
