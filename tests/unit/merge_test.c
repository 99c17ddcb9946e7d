/* Writes lanes as a process would, and reads the text that the collector makes of them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* common/base/error.h has its own. */

#include "collector/drain/merge.h"

static struct shared_file file;
static struct ledger ledger;
static struct merge merge;

static int set_up(UNUSED void **state)
{
	struct error err;
	ledger_init(&ledger, &(struct ledger_settings){ .pid = 0 });
	merge = (struct merge){ .file = &file, .ledger = &ledger };
	if (!shared_file_init(&file, &err))
		return 1;
	file.header->lane_count = 2;
	return 0;
}

static int tear_down(UNUSED void **state)
{
	merge_deinit(&merge);
	ledger_deinit(&ledger);
	shared_file_deinit(&file);
	return 0;
}

static struct wire_lane *positions(uint32_t lane)
{
	return shared_file_lane(&file, lane);
}

static void put(uint32_t lane, uint64_t word)
{
	memcpy(shared_file_buffer(&file, lane) + positions(lane)->head, &word, sizeof word);
	positions(lane)->head += sizeof word;
}

static void send(uint32_t lane, enum wire_op op, uint64_t value)
{
	put(lane, wire_ticket(++file.header->clock));
	put(lane, wire_head(op, op <= WIRE_REMAP ? 2 : 0, value));
}

static void send_allocation(uint32_t lane, enum wire_op op, uint64_t block, uint64_t size)
{
	send(lane, op, block);
	put(lane, wire_allocation(size, 0, 0));
	put(lane, 0x401000);
}

static void expect_text(const char *text)
{
	while (merge_round(&merge))
		;
	*ledger.chunks.end = '\0';
	assert_string_equal(ledger.chunks.stage, text);
}

static void lanes_are_merged_by_ticket(UNUSED void **state)
{
	send_allocation(1, WIRE_MALLOC, 0x1000, 10);
	send(0, WIRE_FREE, 0x1000);
	send_allocation(0, WIRE_MALLOC, 0x1000, 20);
	send_allocation(0, WIRE_MALLOC, 0x2000, 10);
	send(1, WIRE_FREE, 0x1000);
	send(1, WIRE_FREE, 0x9000);
	expect_text("+ 0\n- 0 1\n+ 1\n+ 0\n- 1\n");
	assert_int_equal(ledger.highest_bytes, 30);
}

static void address_reused_while_realloc_runs(UNUSED void **state)
{
	send_allocation(0, WIRE_MALLOC, 0x1000, 10);
	send(0, WIRE_RELEASE_BEGIN, 0x1000);
	send_allocation(1, WIRE_MALLOC, 0x1000, 20);
	send_allocation(0, WIRE_REALLOC, 0x2000, 40);
	expect_text("+ 0\n- 0 1\n+ 1\n+ 2\n");
	assert_int_equal(ledger.live_bytes, 60);
	assert_int_equal(ledger.unseen_frees, 0);
}

static void failed_realloc_is_nothing(UNUSED void **state)
{
	send_allocation(0, WIRE_MALLOC, 0x1000, 10);
	send(0, WIRE_RELEASE_BEGIN, 0x1000);
	send(0, WIRE_RELEASE_END, false);
	send_allocation(0, WIRE_REALLOC, 0x2000, 10);
	expect_text("+ 0\n+ 0\n");
}

static void free_that_went_unseen_is_counted(UNUSED void **state)
{
	send_allocation(0, WIRE_MALLOC, 0x1000, 10);
	send_allocation(0, WIRE_MALLOC, 0x1000, 10);
	expect_text("+ 0\n- 0 1\n+ 0\n");
	assert_int_equal(ledger.unseen_frees, 1);
}

static void stack_that_keeps_frames_never_sent_is_malformed(UNUSED void **state)
{
	send(0, WIRE_MALLOC, 0x1000);
	put(0, wire_allocation(10, 0, 5));
	put(0, 0x401000);
	expect_text("");
	assert_true(merge.malformed);
}

static void send_numbered(uint32_t lane, enum wire_op op, uint64_t block, uint64_t size, size_t number)
{
	put(lane, wire_head(WIRE_NUMBERED, 1, block));
	put(lane, wire_numbered(op, size, 0, number));
}

static void number_stands_for_its_stack_and_leaves_the_previous_one(UNUSED void **state)
{
	send_allocation(0, WIRE_MALLOC, 0x1000, 10);
	send(0, WIRE_NUMBER_STACK, 7);
	send(0, WIRE_MALLOC, 0x2000);
	put(0, wire_allocation(10, 0, 1));
	put(0, 0x402000);
	send(0, WIRE_RELEASE_BEGIN, 0x1000);
	send_numbered(0, WIRE_REALLOC, 0x3000, 10, 7);
	put(0, wire_head(WIRE_MALLOC, 1, 0x4000));
	put(0, wire_allocation(10, 0, 2));
	send(0, WIRE_NUMBER_STACK, 7);
	send_numbered(0, WIRE_MALLOC, 0x5000, 10, 7);
	send_numbered(0, WIRE_MALLOC, 0x6000, 10, 6);
	expect_text("+ 0\n+ 1\n- 0\n+ 0\n+ 1\n+ 1\n");
	assert_true(merge.malformed);
}

static void head_beyond_the_lane_is_malformed(UNUSED void **state)
{
	positions(1)->head = wire_most_backlog_bytes(1) + sizeof(uint64_t);
	expect_text("");
	assert_true(merge.malformed);
}

static void buffer_that_does_not_exist_is_malformed(UNUSED void **state)
{
	put(1, wire_head(WIRE_WRAP, 0, 0));
	positions(1)->buffers[1] = WIRE_MAX_LANES + WIRE_POOLED_BUFFERS;
	positions(1)->head = WIRE_BUFFER_BYTES + sizeof(uint64_t);
	expect_text("");
	assert_true(merge.malformed);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(lanes_are_merged_by_ticket),        TEST(address_reused_while_realloc_runs),
		TEST(failed_realloc_is_nothing),         TEST(number_stands_for_its_stack_and_leaves_the_previous_one),
		TEST(free_that_went_unseen_is_counted),  TEST(stack_that_keeps_frames_never_sent_is_malformed),
		TEST(head_beyond_the_lane_is_malformed), TEST(buffer_that_does_not_exist_is_malformed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
