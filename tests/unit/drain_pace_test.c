/* How long a quiet process among many is left alone, on a made-up clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* common/base/error.h has its own. */

#include "collector/server/drain_pace.h"

enum { CROWD = 500, CROWD_TICK_MS = 250, ADDRESS = 1 << 30, BYTES = 64 << 20 };

static uint64_t sleep_ms_at(struct recording *recording, uint64_t now_ms)
{
	recording->ledger.now_ms = recording->tick_ms = recording->last_event_ms = now_ms;
	drain_pace_plan_sleep(recording);
	return recording->job.due_ms - run_clock_monotonic_ms(&recording->run->clock, now_ms);
}

static void a_large_mapping_is_watched_until_it_may_have_been_touched(UNUSED void **state)
{
	static struct run run = { .draining_count = CROWD };
	static struct wire_header header;
	static struct recording recording = { .run = &run, .file.header = &header };
	run_clock_init(&run.clock);
	ledger_init(&recording.ledger, &(struct ledger_settings){ 0 });
	struct mapping_table *mappings = &recording.ledger.mappings;
	assert_int_equal(sleep_ms_at(&recording, 1000), CROWD_TICK_MS);

	for (uint64_t ms = 2000; ms <= 3000; ms += 1000) {
		mapping_table_add(mappings, ADDRESS, BYTES, 0);
		header.wants_large = false;
		assert_int_equal(sleep_ms_at(&recording, ms), TICK_MS);
		assert_int_equal(sleep_ms_at(&recording, ms + 100), TICK_MS);
		assert_int_equal(sleep_ms_at(&recording, ms + 250), CROWD_TICK_MS);
		mapping_table_remove(mappings, ADDRESS + BYTES / 4, BYTES / 2);
		assert_int_equal(sleep_ms_at(&recording, ms + 500), CROWD_TICK_MS);
	}
	ledger_deinit(&recording.ledger);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_large_mapping_is_watched_until_it_may_have_been_touched) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
