#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sys/mman.h>

#include "preload/record/sampler.h"
#include "preload/record/sender.h"

static struct sender sender;

static void a_claim_is_taken_over_only_when_its_frame_is_gone(UNUSED void **state)
{
	struct call_frame *first = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct call_frame second = { .return_address = 0x2222 };
	first->return_address = 0x1111;
	assert_true(sender_claim(&sender, first));
	assert_false(sender_claim(&sender, &second));
	assert_false(sender_claim_if_abandoned(&sender, &second, gettid()));
	mprotect(first, 4096, PROT_NONE);
	assert_false(sender_claim_if_abandoned(&sender, &second, gettid()));
	munmap(first, 4096);
	assert_true(sender_claim_if_abandoned(&sender, &second, gettid()));
	second.return_address = 0x3333;
	assert_true(sender_claim_if_abandoned(&sender, &(struct call_frame){ .return_address = 0x4444 }, gettid()));
	sender_release(&sender);
	assert_true(sender_claim(&sender, &second));
}

static void a_lane_wraps_between_records_and_ends_with_its_recording(UNUSED void **state)
{
	static struct wire_header header = { .owner = 1 };
	static char *extents[2];
	for (uint32_t i = 0; i < ARRAY_LENGTH(extents); i++)
		extents[i] =
			mmap(NULL, wire_extent_bytes(i), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct lane *lane = &sender.lane;
	assert_true(lane_init(lane, &header, extents, WIRE_EXTENT_LANES));
	uint64_t payload[6] = { 0 }, taken = 0, wraps = 0;
	/* No buffer is given back, so the lane uses up the pool and then stays in its last one. */
	enum { RECORDS = 120000 };
	for (uint64_t i = 0; i < RECORDS; i++) {
		sender_send(&sender, WIRE_UNMAP, i, payload, sizeof payload);
		while (lane->positions->tail < lane->positions->head) {
			size_t offset = lane->positions->tail % lane->bytes;
			uint32_t id = wire_buffer_at(lane->positions, lane->index, lane->positions->tail);
			uint64_t head =
				*(uint64_t *)(extents[wire_buffer_extent(id)] + wire_buffer_offset(id) + offset);
			bool is_wrap = wire_head_op(head) == WIRE_WRAP;
			wraps += is_wrap;
			if (wire_head_op(head) == WIRE_UNMAP)
				assert_int_equal(wire_head_value(head), taken++);
			size_t words = wire_head_op(head) == WIRE_TICKET ? 1 : 1 + wire_head_more_words(head);
			lane->positions->tail += is_wrap ? lane->bytes - offset : words * sizeof head;
		}
	}
	assert_int_equal(taken, RECORDS);
	assert_int_equal(wraps, RECORDS / (WIRE_BUFFER_BYTES / (sizeof payload + sizeof *payload)));
	assert_int_equal(wire_buffer_at(lane->positions, lane->index, lane->positions->tail),
			 WIRE_MAX_LANES + WIRE_POOLED_BUFFERS - 1);
	uint32_t epoch = current_epoch;
	header.owner = 0;
	assert_null(sender_begin(&sender, 2040));
	assert_true(current_epoch != epoch);
}

static void the_gaps_between_samples_are_exponential(UNUSED void **state)
{
	uint64_t random = 1, sum = 0, below_mean = 0;
	for (int i = 0; i < 100000; i++) {
		uint64_t gap = sampler_draw(&random, 1000000);
		sum += gap;
		below_mean += gap < 1000000;
	}
	assert_in_range(sum / 100000, 990000, 1010000);
	assert_in_range(below_mean, 62600, 63800);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_claim_is_taken_over_only_when_its_frame_is_gone),
		cmocka_unit_test(a_lane_wraps_between_records_and_ends_with_its_recording),
		cmocka_unit_test(the_gaps_between_samples_are_exponential),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
