/* Programs that grow without bound. */
#include <pthread.h>
#include <sys/mman.h>

#include "shapes.h"

static void steady_leak(void)
{
	load(5000000);
	serve(300, 1000);
}

static void tiny_leak_in_heavy_churn(void)
{
	TICKS (300) {
		TIMES (100)
			cache(any_below(200), 100 + any_below(5000));
		leak_block(16);
	}
}

static void leak_then_idle(void)
{
	load(30000000);
	serve(200, 20000);
	sleep(3);
}

static void leak_then_long_idle(void)
{
	usleep(500000);
	serve(100, 5000);
	sleep(12);
}

static void leak_after_long_idle(void)
{
	sleep(9);
	serve(300, 5000);
	sleep(1);
}

static void leak_then_heartbeat(void)
{
	serve(200, 3000);
	idle_with_heartbeat(300);
}

static void leak_in_two_loads(void)
{
	TIMES (2) {
		serve(100, 3000);
		sleep(2);
	}
}

static void leak_in_bursts(void)
{
	TICKS (450) {
		request();
		if (tick % 70 == 30)
			TIMES (50)
				leak_block(2000);
	}
}

static void late_leak(void)
{
	serve(350, 0);
	serve(100, 4000);
}

static void leak_under_collector(void)
{
	TICKS (400) {
		TIMES (10)
			leak_among_garbage(time == 0);
		if (tick % 20 == 19)
			collect(0);
	}
}

static void leak_under_collector_then_idle(void)
{
	leak_under_collector();
	sleep(2);
}

static void doubling_array(void)
{
	TICKS (400) {
		request();
		leak_into_array();
	}
}

static void doubling_array_then_idle(void)
{
	doubling_array();
	sleep(3);
}

static void leak_freed_at_exit(void)
{
	TICKS (300)
		leak_among_garbage(false);
	collect(0);
}

static void leak_beside_warm_up(void)
{
	TICKS (300) {
		TIMES (5)
			cache(any_below(100), 10000);
		leak_block(500);
	}
	sleep(2);
}

static void leaked_mappings(void)
{
	TICKS (200)
		leak_mapping(MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static void leaked_shared_mappings(void)
{
	TICKS (200)
		leak_mapping(MAP_SHARED | MAP_ANONYMOUS, -1);
	sleep(2);
}

static void leaked_memfd_mappings(void)
{
	TICKS (200) {
		int fd = memfd_create("frame", 0);
		if (ftruncate(fd, 100000) == 0)
			leak_mapping(MAP_SHARED, fd);
		close(fd);
	}
}

static void *run_thread(void *unused)
{
	TICKS (150)
		leak_block(700);
	return unused;
}

static void leak_in_threads_then_idle(void)
{
	pthread_t threads[3];
	TIMES (3)
		pthread_create(&threads[time], NULL, run_thread, NULL);
	TIMES (3)
		pthread_join(threads[time], NULL);
	sleep(3);
}

static void leak_on_rare_errors(void)
{
	TICKS (400) {
		TIMES (20) {
			request();
			if (any_below(200) == 0)
				leak_block(100 + any_below(4000));
		}
	}
	sleep(2);
}

static void leak_under_rising_load(void)
{
	idle_with_heartbeat(100);
	TICKS (250) {
		TIMES (1 + tick / 10) {
			request();
			leak_block(64);
		}
	}
	idle_with_heartbeat(200);
}

static void leak_per_batch_then_idle(void)
{
	TIMES (8) {
		TICKS (10)
			garbage(30000);
		collect(0);
		leak_block(50000);
		usleep(300000);
	}
	sleep(3);
}

static void leak_in_one_phase_of_the_load(void)
{
	serve(100, 0);
	serve(200, 2000);
	serve(200, 0);
}

static void leak_in_three_short_loads(void)
{
	TIMES (3) {
		idle_with_heartbeat(120);
		serve(60, 10000);
	}
	idle_with_heartbeat(200);
}

static void leak_after_a_slow_start(void)
{
	TICKS (100)
		load(100000);
	serve(250, 300);
	sleep(2);
}

static void leak_under_falling_load(void)
{
	TICKS (300) {
		TIMES (20 - tick / 25) {
			request();
			leak_block(100);
		}
	}
	sleep(2);
}

static void leak_under_uneven_collector(void)
{
	TICKS (450) {
		TIMES (8)
			leak_among_garbage(any_below(5) == 0);
		if (any_below(15) == 0)
			collect(0);
	}
	idle_with_heartbeat(200);
}

static void leaked_mappings_beside_a_pool(void)
{
	TICKS (300) {
		cache_mapping(tick % 40);
		if (tick % 10 == 0)
			leak_mapping(MAP_SHARED | MAP_ANONYMOUS, -1);
	}
	sleep(3);
}

const struct shape leaking_shapes[] = {
	SHAPE(steady_leak),
	SHAPE(tiny_leak_in_heavy_churn),
	SHAPE(leak_then_idle),
	SHAPE(leak_then_long_idle),
	SHAPE(leak_after_long_idle),
	SHAPE(leak_then_heartbeat),
	SHAPE(leak_in_two_loads),
	SHAPE(leak_in_bursts),
	SHAPE(late_leak),
	SHAPE(leak_under_collector),
	SHAPE(leak_under_collector_then_idle),
	SHAPE(doubling_array),
	SHAPE(doubling_array_then_idle),
	SHAPE(leak_freed_at_exit),
	SHAPE(leak_beside_warm_up),
	SHAPE(leaked_mappings),
	SHAPE(leaked_shared_mappings),
	SHAPE(leaked_memfd_mappings),
	SHAPE(leak_in_threads_then_idle),
	SHAPE(leak_on_rare_errors),
	SHAPE(leak_under_rising_load),
	SHAPE(leak_per_batch_then_idle),
	SHAPE(leak_in_one_phase_of_the_load),
	SHAPE(leak_in_three_short_loads),
	SHAPE(leak_after_a_slow_start),
	SHAPE(leak_under_falling_load),
	SHAPE(leak_under_uneven_collector),
	SHAPE(leaked_mappings_beside_a_pool),
	{ 0 },
};
