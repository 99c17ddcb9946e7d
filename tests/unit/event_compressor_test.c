/* Whatever the event compressor is given, libzstd must give back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include <cmocka.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/format/event_compressor.h"

static unsigned seed = 1;

static size_t random_below(size_t limit)
{
	return (size_t)rand_r(&seed) % limit;
}

static size_t random_of_any_magnitude(unsigned most_bits)
{
	return random_below((size_t)1 << random_below(most_bits + 1));
}

/* Returns the size of the frame. */
static size_t round_trip(struct event_compressor *compressor, const struct buffer *text, bool has_whole_pieces)
{
	AUTO(buffer_deinit) struct buffer frame = { 0 };
	size_t done = 0;
	char *piece = event_compressor_first_piece(compressor);
	do {
		size_t length = has_whole_pieces ? EVENT_PIECE_BYTES : random_of_any_magnitude(18);
		length = MIN(MIN(length, text->length - done), EVENT_PIECE_BYTES);
		memset(mempcpy(piece, text->bytes + done, length), '\n', EVENT_PIECE_SLACK_BYTES);
		done += length;
		piece = event_compressor_next_piece(compressor, piece, length);
		event_compressor_take(compressor, length, done == text->length, &frame);
	} while (done < text->length);
	AUTO_FREE char *restored = malloc(text->length + 1);
	assert_int_equal(ZSTD_decompress(restored, text->length, frame.bytes, frame.length), text->length);
	assert_true(memcmp(restored, text->bytes, text->length) == 0);
	return frame.length;
}

static void add_random_run(struct buffer *text, size_t type)
{
	size_t count = 1 + random_of_any_magnitude(13), ids = 1 + random_of_any_magnitude(30);
	size_t offset = 1 + random_of_any_magnitude(22);
	if (type == 0 && offset <= text->length) {
		for (count *= 20; count; count--, text->length++) {
			char *out = buffer_reserve(text, 1);
			*out = *(out - offset);
		}
	}
	for (size_t i = 0; i < count; i++) {
		size_t id = random_below(ids);
		if (type == 1)
			buffer_printf(text, "+ %zx\n- %zx 1\n", id, id);
		else if (type == 2)
			buffer_printf(text, "%c %zx\n", "+-"[random_below(2)], id);
		else
			buffer_append(text, &(char){ (char)(type == 3 ? id : (size_t)__builtin_ctzll(id | 1 << 20)) },
				      1);
	}
}

static void any_text_comes_back(UNUSED void **state)
{
	struct event_compressor *compressor = event_compressor_create();
	for (size_t round = 0; round < 400; round++) {
		AUTO(buffer_deinit) struct buffer text = { 0 };
		size_t length = round % 100 == 99 ? 7 << 20 : random_of_any_magnitude(19);
		while (text.length <= length)
			add_random_run(&text, round % 2 ? random_below(5) : round / 2 % 5);
		text.length = length;
		round_trip(compressor, &text, round % 3 == 0);
	}
	event_compressor_destroy(compressor);
}

static void long_loop_is_written_about_once(UNUSED void **state)
{
	struct event_compressor *compressor = event_compressor_create();
	AUTO(buffer_deinit) struct buffer text = { 0 };
	for (size_t i = 0; i < 1000000; i++)
		buffer_printf(&text, "+ %zx\n", i % 30000 * 2654435761 % 65521);
	assert_in_range(round_trip(compressor, &text, true), 30000, 150000);
	event_compressor_destroy(compressor);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(any_text_comes_back),
					    cmocka_unit_test(long_loop_is_written_about_once) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
