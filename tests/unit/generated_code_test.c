/* Rewrites methods at random in this process's own perf map, and compares each place with a plain array. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/accounting/generated_code.h"

enum { BASE = 0x100000, SLOT_BYTES = 40, SLOTS = 3000, ROUNDS = 600 };

/* By slot: the number of the method that holds it, or 0. */
static unsigned methods[SLOTS];

static void write_method(FILE *map, unsigned number, size_t first, size_t count)
{
	/* Code that is partly overwritten is gone. */
	unsigned at_start = methods[first], at_end = methods[first + count - 1];
	for (size_t slot = 0; slot < SLOTS; slot++)
		if (methods[slot] == at_start || methods[slot] == at_end)
			methods[slot] = 0;
	for (size_t slot = first; slot < first + count; slot++)
		methods[slot] = number;
	fprintf(map, "%zx %zx %u\n", BASE + first * SLOT_BYTES, count * SLOT_BYTES, number);
}

static void places_follow_the_map(UNUSED void **state)
{
	char *path = must_format("/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "we");
	assert_non_null(map);
	struct generated_code code = { .pid = getpid() };
	generated_code_start(&code);
	unsigned number = 0, seed = 1, wrong_count = 0;
	for (int round = 0; round < ROUNDS; round++) {
		/* Now and then so many that all places are looked at. */
		for (int left = round % 100 ? 3 : SLOTS; left; left--) {
			size_t count = 1 + rand_r(&seed) % 20;
			write_method(map, ++number, rand_r(&seed) % (SLOTS - count + 1), count);
		}
		fflush(map);
		generated_code_update(&code, false);
		code.changes.count = 0;
		for (size_t slot = 0; slot < SLOTS; slot++) {
			const char *name = generated_code_place(&code, BASE + slot * SLOT_BYTES)->source.function;
			wrong_count += (name ? strtoul(name, NULL, 10) : 0) != methods[slot];
		}
	}
	unlink(path);
	assert_int_equal(wrong_count, 0);
	assert_int_equal(code.places.count, SLOTS);
	assert_in_range(code.places.all.count, SLOTS, 3 * SLOTS);
	generated_code_deinit(&code);
	fclose(map);
	free(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(places_follow_the_map) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
