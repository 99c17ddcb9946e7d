#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "analyze/replay/benchmark.h"
#include "analyze/replay/scheduler.h"
#include "collector/accounting/replay_log.h"
#include "common/base/slot_ring.h"
#include "common/format/replay_format.h"
#include "common/protocol/wire.h"

#undef fail
#include <cmocka.h>
#include <zstd.h>

#define RECORD(op, value) ((value) << REPLAY_OP_BITS | (op))

static void send(struct replay_log *log, uint32_t lane, enum wire_op op, uint64_t value, uint64_t size)
{
	bool allocates = op <= WIRE_REALLOC;
	uint64_t words[] = { wire_head(op, allocates, value), wire_allocation(size, 0, 0) };
	replay_log_take(log, lane, words, words + 1 + allocates);
}

static void expect_records(struct replay_log *log, const uint8_t *expected, size_t length)
{
	enum { HEAD_BYTES = 9 };
	struct buffer frame = { 0 };
	uint8_t records[64];
	replay_log_finish_frame(log, &frame);
	assert_int_equal(ZSTD_decompress(records, sizeof records, frame.bytes + HEAD_BYTES, frame.length - HEAD_BYTES),
			 length);
	assert_memory_equal(records, expected, length);
	buffer_deinit(&frame);
	replay_log_destroy(log);
}

static void realloc_keeps_its_block_when_another_thread_takes_the_address(UNUSED void **state)
{
	struct replay_log *log = replay_log_create();
	send(log, 0, WIRE_MALLOC, 0x1000, 1);
	send(log, 0, WIRE_RELEASE_BEGIN, 0x1000, 0);
	send(log, 1, WIRE_MALLOC, 0x1000, 2);
	send(log, 0, WIRE_REALLOC, 0x2000, 3);
	send(log, 0, WIRE_FREE, 0x1000, 0);
	const uint8_t expected[] = { RECORD(REPLAY_MALLOC, 1),
				     RECORD(REPLAY_LANE, 1),
				     RECORD(REPLAY_MALLOC, 2),
				     RECORD(REPLAY_LANE, 0),
				     RECORD(REPLAY_REALLOC_FROM_NAMED, 0),
				     3,
				     RECORD(REPLAY_FREE_FROM_TAKEN, 0) };
	expect_records(log, expected, sizeof expected);
}

static void realloc_keeps_its_block_when_it_ends_on_another_lane(UNUSED void **state)
{
	struct replay_log *log = replay_log_create();
	const uint64_t resume[] = { wire_head(WIRE_RELEASE_BEGIN, 1, 0), wire_head(WIRE_RELEASE_BEGIN, 0, 0x1000) };
	send(log, 0, WIRE_MALLOC, 0x1000, 1);
	send(log, 0, WIRE_RELEASE_BEGIN, 0x1000, 0);
	replay_log_take(log, 1, resume, resume + ARRAY_LENGTH(resume));
	send(log, 1, WIRE_REALLOC, 0x2000, 3);
	const uint8_t expected[] = { RECORD(REPLAY_MALLOC, 1), RECORD(REPLAY_LANE, 1),
				     RECORD(REPLAY_REALLOC_FROM_TAKEN, 0), 3 };
	expect_records(log, expected, sizeof expected);
}

static void unknown_blocks_and_unseen_frees_leave_the_stream_whole(UNUSED void **state)
{
	struct replay_log *log = replay_log_create();
	send(log, 0, WIRE_FREE, 0x1000, 0);
	send(log, 0, WIRE_RELEASE_BEGIN, 0x2000, 0);
	send(log, 0, WIRE_REALLOC, 0x3000, 1);
	send(log, 0, WIRE_MALLOC, 0x3000, 2);
	const uint8_t expected[] = { RECORD(REPLAY_REALLOC_NULL, 1), RECORD(REPLAY_MALLOC, 2),
				     RECORD(REPLAY_FREE_FROM_NAMED, 0) };
	expect_records(log, expected, sizeof expected);
}

static void slots_follow_live_blocks_not_calls(UNUSED void **state)
{
	enum { KEPT = 50000, CALLS = 1000000 };
	struct slot_ring ring = { 0 };
	for (uint32_t i = 0; i < KEPT; i++)
		assert_int_equal(slot_ring_take(&ring), i);
	for (uint32_t i = 0; i < CALLS; i++) {
		uint32_t slot = slot_ring_take(&ring);
		assert_in_range(slot, KEPT, KEPT * 5 / 2);
		slot_ring_release(&ring, slot);
	}
	slot_ring_deinit(&ring);
}

static size_t count_waits(const struct call *calls, size_t count)
{
	struct survey survey = { .facts.slot_count = 64, .lane_count = 2, .calls_to_peak = UINT64_MAX };
	struct mailbox *mailbox = must_calloc(1, sizeof *mailbox);
	struct scheduler *scheduler = scheduler_create(mailbox, &survey);
	assert_int_equal(scheduler_add(scheduler, calls, count), count);
	scheduler_finish_batch(scheduler);
	size_t waits = 0;
	for (size_t i = 0; i < BATCH_ENTRIES; i++)
		waits += mailbox->entries[i].type == DIRECTIVE_WAIT;
	scheduler_destroy(&scheduler);
	free(mailbox);
	return waits;
}

static void threads_wait_only_for_a_shared_block_or_a_large_change(UNUSED void **state)
{
	struct call calls[] = { { .size = 8, .type = CALL_MALLOC },
				{ .size = 8, .slot = 1, .lane = 1, .type = CALL_MALLOC },
				{ .old_size = 8, .type = CALL_FREE } };
	assert_int_equal(count_waits(calls, 3), 0);
	calls[2].lane = 1;
	assert_int_equal(count_waits(calls, 3), 1);
	calls[0].size = calls[1].size = 1000000;
	assert_int_equal(count_waits(calls, 2), 1);
}

static int winner_of(struct spread first, struct spread second, unsigned runs)
{
	struct result results[] = { { .measures[MEASURE_SECONDS] = first }, { .measures[MEASURE_SECONDS] = second } };
	struct benchmark benchmark = { .runs = runs, .results = { results, 2, 2 } };
	benchmark_mark_ties(&benchmark);
	const struct result *winner = benchmark_winner(&benchmark, MEASURE_SECONDS);
	return winner ? (int)(winner - results) : -1;
}

static void a_winner_is_clear_of_the_noise(UNUSED void **state)
{
	struct spread slow = { 2, 1.9, 2.1 };
	assert_int_equal(winner_of(slow, (struct spread){ 1, 0.9, 1.1 }, 5), 1);
	assert_int_equal(winner_of(slow, (struct spread){ 1, 0.9, 1.95 }, 5), -1);
	assert_int_equal(winner_of(slow, (struct spread){ 1, 1, 1 }, 2), -1);
	assert_int_equal(winner_of((struct spread){ 1.01, 1.01, 1.01 }, (struct spread){ 1, 1, 1 }, 5), -1);
	assert_true(spread_of((double[]){ 4, 1, 9, 2 }, 4).median == 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(realloc_keeps_its_block_when_another_thread_takes_the_address),
		cmocka_unit_test(realloc_keeps_its_block_when_it_ends_on_another_lane),
		cmocka_unit_test(unknown_blocks_and_unseen_frees_leave_the_stream_whole),
		cmocka_unit_test(slots_follow_live_blocks_not_calls),
		cmocka_unit_test(threads_wait_only_for_a_shared_block_or_a_large_change),
		cmocka_unit_test(a_winner_is_clear_of_the_noise),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
