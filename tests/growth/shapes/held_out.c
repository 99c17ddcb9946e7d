/* Programs that were not used to tune the rules. */
#include <sys/mman.h>

#include "shapes.h"

static void leak_per_connection(void)
{
	idle_with_heartbeat(50);
	TICKS (350) {
		request();
		if (any_below(3) == 0)
			garbage(16000);
		if (used > 10 || (used && any_below(4) == 0)) {
			collect(used - 1);
			leak_block(48);
		}
	}
	idle_with_heartbeat(300);
}

static void leak_in_a_short_hard_load(void)
{
	sleep(2);
	TICKS (80) {
		TIMES (500) {
			request();
			leak_block(24);
		}
	}
	sleep(5);
}

static void leak_once_a_second(void)
{
	TICKS (650) {
		request();
		if (tick % 100 == 50)
			leak_block(1000000);
	}
}

static void leak_with_a_full_cache_and_a_teardown(void)
{
	TICKS (300) {
		cache(100 + tick % 60, 200000);
		leak_block(900);
	}
	sleep(2);
	TIMES (60)
		cache(100 + time, 0);
}

static void leak_under_two_generations(void)
{
	TICKS (500) {
		TIMES (10)
			leak_among_garbage(time < 2);
		if (tick % 10 == 9)
			collect(tick % 60 == 59 ? 0 : used - 60);
	}
	sleep(2);
}

static void attached_leak_of_mappings(void)
{
	TIMES (500)
		cache_mapping(time);
	wait_for_attach();
	TICKS (300) {
		cache_mapping(tick);
		if (tick % 3 == 0)
			leak_mapping(MAP_PRIVATE | MAP_ANONYMOUS, -1);
	}
	sleep(1);
}

static void uneven_sawtooth(void)
{
	TICKS (500) {
		TIMES (5)
			garbage(1000);
		if (any_below(25) == 0)
			collect(any_below(20));
	}
	sleep(2);
}

static void pool_that_follows_its_load(void)
{
	TIMES (3) {
		TICKS (120) {
			request();
			if (!slots[tick])
				cache(tick, 64000);
		}
		usleep(700000);
	}
}

static void queue_with_a_slow_reader(void)
{
	TICKS (500) {
		request();
		TIMES (any_below(5))
			garbage(3000);
		collect(used - 2 - (used > 40) < 0 ? 0 : used - 2 - (used > 40));
	}
	idle_with_heartbeat(100);
}

static void log_buffer_that_rotates(void)
{
	TICKS (520) {
		request();
		cache(0, (1 + tick % 140) * 2000);
	}
}

static void plugins_loaded_on_first_use(void)
{
	TICKS (500) {
		int slot = any_below(40);
		request();
		if (!slots[slot])
			cache(slot, 50000 + 10000 * slot);
	}
	sleep(2);
}

static void attached_cache_of_tiny_entries(void)
{
	attached_cache(1, 60, 0);
	idle_with_heartbeat(100);
}

const struct shape held_out_shapes[] = {
	SHAPE(leak_per_connection),
	SHAPE(leak_in_a_short_hard_load),
	SHAPE(leak_once_a_second),
	SHAPE(leak_with_a_full_cache_and_a_teardown),
	SHAPE(leak_under_two_generations),
	SHAPE(attached_leak_of_mappings),
	SHAPE(uneven_sawtooth),
	SHAPE(pool_that_follows_its_load),
	SHAPE(queue_with_a_slow_reader),
	SHAPE(log_buffer_that_rotates),
	SHAPE(plugins_loaded_on_first_use),
	SHAPE(attached_cache_of_tiny_entries),
	{ 0 },
};
