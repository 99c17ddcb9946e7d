/* Programs that do not keep growing, though some look as if they did. */
#include "shapes.h"

static void load_then_serve(void)
{
	TIMES (1000)
		load(10000);
	serve(300, 0);
}

static void slow_load_then_serve(void)
{
	TICKS (150) {
		TIMES (500) {
			request();
			load(40);
		}
	}
	serve(300, 0);
}

static void short_load_then_idle(void)
{
	TICKS (50)
		load(10000);
	sleep(4);
}

static void late_load(void)
{
	serve(250, 0);
	TIMES (1000)
		load(10000);
	serve(100, 0);
}

static void warm_up(void)
{
	TICKS (400) {
		request();
		if (tick < 150)
			cache(tick, 10000);
	}
}

static void warm_up_then_idle(void)
{
	warm_up();
	sleep(4);
}

static void random_warm_up(void)
{
	TICKS (400) {
		TIMES (10) {
			int slot = any_below(1200);
			request();
			if (!slots[slot])
				cache(slot, 1000);
		}
	}
}

static void full_cache_then_idle(void)
{
	TICKS (300)
		TIMES (10)
			cache((tick * 10 + time) % 1000, 100 + any_below(2000));
	sleep(2);
}

static void sawtooth(void)
{
	TICKS (395) {
		garbage(5000);
		if (tick % 50 == 49)
			collect(0);
	}
}

static void slow_sawtooth_then_idle(void)
{
	TICKS (380) {
		request();
		garbage(5000);
		if (tick % 100 == 99)
			collect(0);
	}
	sleep(2);
}

static void bursts(void)
{
	TIMES (6) {
		TICKS (20 + 5 * time)
			garbage(10000);
		collect(0);
		usleep(300000);
	}
}

static void backlog_that_drains(void)
{
	TICKS (300) {
		request();
		garbage(5000);
	}
	TICKS (30)
		collect(290 - tick * 10);
	usleep(500000);
}

static void connections_come_and_go(void)
{
	TICKS (400) {
		TIMES (5) {
			if (any_below(200) >= used)
				garbage(4000);
			else
				collect(used - 1);
		}
	}
}

static void buffer_keeps_its_largest_size(void)
{
	int largest = 0;
	TICKS (400) {
		int bytes = any_below(1000) * any_below(1000);
		request();
		if (bytes > largest)
			cache(0, largest = bytes);
	}
}

static void pool_of_mappings(void)
{
	TICKS (300)
		cache_mapping(tick % 50);
}

static void warm_up_in_steps(void)
{
	TICKS (500) {
		request();
		if (tick < 200 && tick % 40 == 0)
			cache(tick, 1000000);
	}
}

static void cache_with_expiry(void)
{
	TICKS (500) {
		request();
		cache(tick % 180, 500 + any_below(3000));
	}
	idle_with_heartbeat(200);
}

static void cache_of_popular_keys(void)
{
	TICKS (500) {
		TIMES (50) {
			int slot = any_below(1 + any_below(500));
			request();
			if (!slots[slot])
				cache(slot, 2000);
		}
	}
}

static void load_that_swells_and_ebbs(void)
{
	TICKS (550) {
		int phase = tick % 220;
		request();
		if (phase < 110)
			garbage(8000);
		else
			collect(used - 1);
	}
}

static void reloaded_table(void)
{
	TICKS (450) {
		request();
		if (tick % 90 == 0)
			TIMES (300)
				cache(time, 1000 + any_below(100));
	}
}

static void warm_up_after_a_wait(void)
{
	sleep(1);
	warm_up();
	idle_with_heartbeat(100);
}

static void cache_that_is_flushed(void)
{
	TICKS (500) {
		request();
		garbage(1000 + any_below(3000));
		if (used == 150)
			collect(30);
	}
	sleep(2);
}

static void requests_of_uneven_length(void)
{
	TICKS (500) {
		TIMES (3) {
			int slot = any_below(60);
			cache(slot, 1 + any_below(1 + any_below(200000)));
		}
	}
	sleep(1);
}

static void two_warm_ups(void)
{
	TICKS (600) {
		request();
		if (tick < 100)
			cache(tick, 20000);
		if (tick < 300)
			cache_key(tick, 500);
	}
}

static void job_that_cleans_up(void)
{
	serve(100, 0);
	TICKS (200)
		garbage(50000);
	collect(0);
	serve(200, 0);
}

const struct shape healthy_shapes[] = {
	SHAPE(load_then_serve),
	SHAPE(slow_load_then_serve),
	SHAPE(short_load_then_idle),
	SHAPE(late_load),
	SHAPE(warm_up),
	SHAPE(warm_up_then_idle),
	SHAPE(random_warm_up),
	SHAPE(full_cache_then_idle),
	SHAPE(sawtooth),
	SHAPE(slow_sawtooth_then_idle),
	SHAPE(bursts),
	SHAPE(backlog_that_drains),
	SHAPE(connections_come_and_go),
	SHAPE(buffer_keeps_its_largest_size),
	SHAPE(pool_of_mappings),
	SHAPE(warm_up_in_steps),
	SHAPE(cache_with_expiry),
	SHAPE(cache_of_popular_keys),
	SHAPE(load_that_swells_and_ebbs),
	SHAPE(reloaded_table),
	SHAPE(warm_up_after_a_wait),
	SHAPE(cache_that_is_flushed),
	SHAPE(requests_of_uneven_length),
	SHAPE(two_warm_ups),
	SHAPE(job_that_cleans_up),
	{ 0 },
};
