/* Small programs whose memory has a known shape; the argument names one. A function whose name starts with leak_ grows
 * without bound under load, and no other does. Those for attaching print READY, and start at a line on their input. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SITE static __attribute__((noinline))
#define TICKS(count) for (int tick = 0; tick < (count); tick++, usleep(10000))
#define TIMES(count) for (int time = 0, times = (count); time < times; time++)

enum { SLOTS = 20000 };

static void *volatile sink;
static void *slots[SLOTS], *spare_slots[SLOTS];
static int used;

static int any_below(int limit)
{
	return (int)(random() % limit);
}

SITE void request(void)
{
	free(sink = malloc(200));
}

SITE void heartbeat(void)
{
	free(sink = malloc(32));
}

SITE void leak_block(size_t bytes)
{
	sink = malloc(bytes);
}

SITE void load(size_t bytes)
{
	sink = malloc(bytes);
}

SITE void cache(int slot, size_t bytes)
{
	free(slots[slot]);
	slots[slot] = malloc(bytes);
}

SITE void cache_key(int slot, size_t bytes)
{
	free(spare_slots[slot]);
	spare_slots[slot] = malloc(bytes);
}

SITE void garbage(size_t bytes)
{
	slots[used++] = malloc(bytes);
}

SITE void leak_among_garbage(bool kept)
{
	void *block = malloc(1000);
	if (kept)
		sink = block;
	else
		slots[used++] = block;
}

static void collect(int left)
{
	while (used > left)
		free(slots[--used]);
}

SITE void leak_into_array(void)
{
	static size_t count, capacity;
	if (++count > capacity)
		sink = slots[0] = realloc(slots[0], (capacity = capacity ? capacity * 2 : 1) * 1000);
}

SITE void leak_mapping(int flags, int fd)
{
	sink = mmap(NULL, 100000, PROT_READ | PROT_WRITE, flags, fd, 0);
}

SITE void cache_mapping(int slot)
{
	if (slots[slot])
		munmap(slots[slot], 65536);
	slots[slot] = mmap(NULL, 65536, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void serve(int ticks, size_t leaked_bytes)
{
	TICKS (ticks) {
		request();
		if (leaked_bytes)
			leak_block(leaked_bytes);
	}
}

static void idle_with_heartbeat(int ticks)
{
	TICKS (ticks)
		if (tick % 10 == 0)
			heartbeat();
}

static void wait_for_attach(void)
{
	char line;
	if (write(STDOUT_FILENO, "READY\n", 6) < 0 || read(STDIN_FILENO, &line, 1) < 0)
		exit(1);
}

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

static void attached_cache(size_t least_bytes, int spread_bytes, size_t leaked_bytes)
{
	TIMES (SLOTS) {
		cache(time, least_bytes + any_below(spread_bytes));
		cache_key(time, 24);
	}
	wait_for_attach();
	TICKS (300) {
		TIMES (30) {
			cache(tick * 30 + time, least_bytes + any_below(spread_bytes));
			cache_key(tick * 30 + time, 24);
		}
		if (leaked_bytes)
			leak_block(leaked_bytes);
	}
}

static void attached_full_cache(void)
{
	attached_cache(1000, 1, 0);
}

static void attached_cache_of_many_sizes(void)
{
	attached_cache(10, 5000, 0);
}

static void attached_cache_and_leak(void)
{
	attached_cache(1000, 1, 3000);
}

static void attached_cache_and_leak_of_its_size(void)
{
	attached_cache(1000, 1, 1000);
}

static void attached_cache_of_many_sizes_and_leak(void)
{
	attached_cache(10, 5000, 2000);
}

static void attached_pool_of_mappings(void)
{
	TIMES (500)
		cache_mapping(time);
	wait_for_attach();
	TICKS (300)
		cache_mapping(tick);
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

static void attached_leak_then_idle(void)
{
	attached_cache(100, 300, 600);
	sleep(3);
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

static void attached_cache_then_idle(void)
{
	attached_cache(100, 300, 0);
	sleep(3);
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

static void attached_small_leak(void)
{
	attached_cache(4000, 200, 40);
	idle_with_heartbeat(200);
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

static void attached_cache_of_large_entries(void)
{
	attached_cache(3000, 9000, 0);
}

/* The programs from here on were not used to tune the rules. */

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

// clang-format off
#define SHAPE(name) { #name, name }
// clang-format on

static const struct {
	const char *name;
	void (*run)(void);
} shapes[] = {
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
	SHAPE(attached_full_cache),
	SHAPE(attached_cache_of_many_sizes),
	SHAPE(attached_cache_and_leak),
	SHAPE(attached_cache_and_leak_of_its_size),
	SHAPE(attached_cache_of_many_sizes_and_leak),
	SHAPE(attached_pool_of_mappings),
	SHAPE(leak_in_threads_then_idle),
	SHAPE(leak_on_rare_errors),
	SHAPE(leak_under_rising_load),
	SHAPE(leak_per_batch_then_idle),
	SHAPE(leak_in_one_phase_of_the_load),
	SHAPE(attached_leak_then_idle),
	SHAPE(warm_up_in_steps),
	SHAPE(cache_with_expiry),
	SHAPE(cache_of_popular_keys),
	SHAPE(load_that_swells_and_ebbs),
	SHAPE(reloaded_table),
	SHAPE(attached_cache_then_idle),
	SHAPE(leak_in_three_short_loads),
	SHAPE(leak_after_a_slow_start),
	SHAPE(leak_under_falling_load),
	SHAPE(leak_under_uneven_collector),
	SHAPE(leaked_mappings_beside_a_pool),
	SHAPE(attached_small_leak),
	SHAPE(warm_up_after_a_wait),
	SHAPE(cache_that_is_flushed),
	SHAPE(requests_of_uneven_length),
	SHAPE(two_warm_ups),
	SHAPE(job_that_cleans_up),
	SHAPE(attached_cache_of_large_entries),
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
};

int main(int argc, char **argv)
{
	srandom(argc > 2 ? strtoul(argv[2], NULL, 10) : 1);
	for (size_t i = 0; argc > 1 && i < sizeof shapes / sizeof *shapes; i++) {
		if (strcmp(argv[1], shapes[i].name) == 0) {
			shapes[i].run();
			return 0;
		}
	}
	fputs("usage: shapes NAME [SEED]\n", stderr);
	return 2;
}
