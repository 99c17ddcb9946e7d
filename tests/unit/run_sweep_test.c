#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analyze/profile/run_sweep.h"
#include "common/base/macros.h"

enum { PROCESSES = 5, PARTS = 40, PART_MS = 2000 };

struct outcome {
	struct sweep_result result;
	struct pin pins[PROCESSES];
};

static unsigned next_random(uint64_t *state, unsigned limit)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return (unsigned)(*state >> 33) % limit;
}

/* Gives the processes' steps part by part, as a folder is read. The totals wander, mostly upwards at first. */
static struct outcome sweep_random_run(uint64_t seed, size_t batch_bytes)
{
	struct run_sweep *sweep = run_sweep_create(PROCESSES, batch_bytes);
	struct step steps[PROCESSES] = { 0 };
	for (uint64_t part = 0; part < PARTS; part++) {
		for (size_t process = 0; process < PROCESSES; process++) {
			run_sweep_advance(sweep, part * PART_MS);
			for (struct step *step = &steps[process]; step->ms < (part + 1) * PART_MS;) {
				int64_t *live = &step->live[GAUGE_HEAP], before = *live;
				int64_t change = (int64_t)next_random(&seed, 100) - (part < PARTS / 2 ? 45 : 55);
				*live = next_random(&seed, 4) ? MAX(before + change, 0) : before;
				step->high[GAUGE_HEAP] = MAX(before, *live) + (next_random(&seed, 9) ? 0 : 300);
				uint64_t length_ms = next_random(&seed, 30);
				step->ms = MIN(step->ms + length_ms, (part + 1) * PART_MS);
				run_sweep_add(sweep, process, step);
			}
		}
	}
	for (size_t process = 0; process < PROCESSES; process++)
		run_sweep_pause(sweep, process, true);
	struct outcome outcome = { .result = run_sweep_finish(sweep, (uint64_t)PARTS * PART_MS) };
	for (size_t process = 0; process < PROCESSES; process++)
		outcome.pins[process] = run_sweep_pin(sweep, process, GAUGE_HEAP);
	timeline_deinit(&outcome.result.timeline);
	run_sweep_destroy(sweep);
	return outcome;
}

static void dropping_old_steps_changes_nothing(UNUSED void **state)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		struct outcome at_once = sweep_random_run(seed, SIZE_MAX), in_batches = sweep_random_run(seed, 1);
		assert_int_equal(in_batches.result.peak_bytes, at_once.result.peak_bytes);
		assert_int_equal(in_batches.result.peak_ms, at_once.result.peak_ms);
		assert_int_equal(in_batches.result.most_bytes, at_once.result.most_bytes);
		int64_t shares = 0;
		for (size_t process = 0; process < PROCESSES; process++) {
			assert_int_equal(in_batches.pins[process].ms, at_once.pins[process].ms);
			assert_int_equal(in_batches.pins[process].bytes, at_once.pins[process].bytes);
			shares += in_batches.pins[process].bytes;
		}
		assert_true(shares > 0);
		assert_int_equal(shares, at_once.result.peak_bytes);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(dropping_old_steps_changes_nothing) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
