/* Sends the same random calls from many lanes several times. However they are taken, the file's text must be that of
 * taking each call as soon as it is sent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* common/base/error.h has its own. */

#include "collector/drain/merge.h"

enum { CALLS = 60000, BLOCKS = 500, MOST_LANES = 80, TEXT_BYTES = CALLS * EVENT_MOST_BYTES };

struct scene {
	uint32_t lanes, longest_run, ticket_step;
	bool has_questions;
};

enum way { ONE_BY_ONE, IN_ROUNDS, WITH_THREAD };

static struct shared_file file;
static struct ledger ledger;
static struct merge merge;
static struct test_lane {
	struct wire_lane *positions;
	uint64_t *words, head, ticket;
	size_t length;
} lanes[MOST_LANES];

static void start(const struct scene *scene, enum way way)
{
	struct error err;
	assert_true(shared_file_init(&file, &err));
	ledger_init(&ledger, &(struct ledger_settings){ .pid = 0 });
	merge = (struct merge){ .file = &file, .ledger = &ledger };
	merge.cores.may_use_thread = merge.cores.is_forced = way == WITH_THREAD;
	file.header->lane_count = scene->lanes;
	for (uint32_t i = 0; i < scene->lanes; i++)
		lanes[i] = (struct test_lane){ shared_file_lane(&file, i), (uint64_t *)shared_file_buffer(&file, i),
					       .length = wire_lane_bytes(i) / sizeof(uint64_t) };
}

/* Every other lane changes its buffer at each lap, and so gets far ahead of the collector. */
static bool uses_pool(const struct test_lane *lane)
{
	return (lane - lanes) % 2;
}

static void take_buffer(struct test_lane *lane)
{
	bool is_low;
	uint32_t id;
	while (!(id = wire_buffer_take(shared_file_buffer_pool(&file), &is_low)))
		assert_true(merge_round(&merge));
	lane->positions->buffers[wire_lap_slot(lane->head * sizeof(uint64_t))] = id;
	lane->words = (uint64_t *)shared_file_buffer(&file, id);
}

/* Returns where the record is. A full lane gets no more rounds than it needs, so others are left half taken. */
static uint64_t *send(struct test_lane *lane, uint64_t ticket, const uint64_t *words, size_t count)
{
	size_t room = uses_pool(lane) ? wire_most_backlog_bytes(1) / sizeof *words : lane->length;
	while (lane->head + 2 * (count + 2) - lane->positions->tail / sizeof *words > room)
		assert_true(merge_round(&merge));
	size_t to_end = lane->length - lane->head % lane->length;
	if (to_end < count + 2) {
		lane->words[lane->length - to_end] = wire_head(WIRE_WRAP, 0, 0);
		lane->head += to_end;
		if (uses_pool(lane))
			take_buffer(lane);
	}
	if (ticket != lane->ticket)
		lane->words[lane->head++ % lane->length] = wire_ticket(lane->ticket = ticket);
	uint64_t *record = memcpy(&lane->words[lane->head % lane->length], words, count * sizeof *words);
	lane->head += count;
	lane->positions->head = lane->head * sizeof *words;
	return record;
}

static void drain(void)
{
	while (merge_round(&merge))
		;
	assert_false(merge.malformed);
}

static void send_call(struct test_lane *lane, uint64_t ticket, bool *is_live, unsigned *seed)
{
	uint64_t block = rand_r(seed) % BLOCKS, frames = rand_r(seed) % 4, address = 0x1000 + block * 16;
	uint64_t words[] = { wire_head(WIRE_MALLOC, 1 + frames, address), wire_allocation(rand_r(seed) % 50, 0, 0),
			     0x401000, 0x402000, 0x403000 };
	if (is_live[block])
		send(lane, ticket, &(uint64_t){ wire_head(WIRE_FREE, 0, address) }, 1);
	else
		send(lane, ticket, words, 2 + frames);
	is_live[block] ^= true;
}

/* The answer must arrive in the lane, and not in a copy. */
static void ask(struct test_lane *lane, uint64_t ticket)
{
	uint64_t words[16] = { wire_head(WIRE_QUESTION, ARRAY_LENGTH(words) - 1, WIRE_ASK_START), UINT64_MAX };
	uint64_t *record = send(lane, ticket, words, ARRAY_LENGTH(words));
	send(lanes + (lane == lanes), ticket + 1, &(uint64_t){ wire_head(WIRE_FREE, 0, 8) }, 1);
	drain();
	assert_true(record[1] != UINT64_MAX);
}

static char *finish(void)
{
	drain();
	assert_int_equal(ledger.unseen_frees, 0);
	struct chunk *chunk = ledger_finish_chunk(&ledger, 0);
	char *text = must_calloc(TEXT_BYTES + 1, 1);
	size_t length = ZSTD_decompress(text, TEXT_BYTES, chunk->events_frame.bytes, chunk->events_frame.length);
	assert_in_range(length, 4 * CALLS, TEXT_BYTES);
	text[length] = '\0';
	chunk_destroy(chunk);
	merge_deinit(&merge);
	ledger_deinit(&ledger);
	shared_file_deinit(&file);
	return text;
}

static char *record_scene(const struct scene *scene, enum way way)
{
	start(scene, way);
	bool is_live[BLOCKS] = { 0 };
	unsigned seed = 1;
	uint64_t ticket = 0;
	for (size_t calls = 0; calls < CALLS;) {
		struct test_lane *lane = &lanes[rand_r(&seed) % scene->lanes];
		/* A change from the count to times is a long jump. */
		ticket += rand_r(&seed) % 5000 ? 1 + rand_r(&seed) % scene->ticket_step : UINT64_C(1) << 50;
		for (size_t left = 1 + rand_r(&seed) % scene->longest_run; left && calls < CALLS; left--, calls++)
			send_call(lane, ticket, is_live, &seed);
		if (scene->has_questions && rand_r(&seed) % 1000 == 0)
			ask(lane, ticket++);
		if (way == ONE_BY_ONE)
			drain();
	}
	drain();
	assert_int_equal(merge.mixing.made_count != 0, way == WITH_THREAD);
	assert_int_equal(merge.cores.lane_changes != 0, way != ONE_BY_ONE);
	return finish();
}

static void compare_ways(void **state)
{
	char *expected = record_scene(*state, ONE_BY_ONE);
	for (enum way way = IN_ROUNDS; way <= WITH_THREAD; way++) {
		char *text = record_scene(*state, way);
		assert_true(strcmp(text, expected) == 0);
		free(text);
	}
	free(expected);
}

#define SCENE(name, ...) \
	{ \
		name, compare_ways, .initial_state = &(struct scene) \
		{ \
			__VA_ARGS__ \
		} \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE("two_large_lanes_that_take_several_rounds", 2, 3, 1, false),
		SCENE("lanes_of_all_sizes_that_wrap", MOST_LANES, 40, 1, false),
		SCENE("runs_that_are_sometimes_too_long_to_mix", 12, 40, 1, false),
		SCENE("times_as_tickets", 16, 1, 300, false),
		SCENE("times_that_are_far_apart", 16, 2, 1 << 30, false),
		SCENE("questions_are_answered_in_their_lanes", 16, 2, 1, true),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
