/* Programs to attach to. They print READY, and start at a line on their input. */
#include "shapes.h"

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

static void attached_leak_then_idle(void)
{
	attached_cache(100, 300, 600);
	sleep(3);
}

static void attached_cache_then_idle(void)
{
	attached_cache(100, 300, 0);
	sleep(3);
}

static void attached_small_leak(void)
{
	attached_cache(4000, 200, 40);
	idle_with_heartbeat(200);
}

static void attached_cache_of_large_entries(void)
{
	attached_cache(3000, 9000, 0);
}

const struct shape attached_shapes[] = {
	SHAPE(attached_full_cache),
	SHAPE(attached_cache_of_many_sizes),
	SHAPE(attached_cache_and_leak),
	SHAPE(attached_cache_and_leak_of_its_size),
	SHAPE(attached_cache_of_many_sizes_and_leak),
	SHAPE(attached_pool_of_mappings),
	SHAPE(attached_leak_then_idle),
	SHAPE(attached_cache_then_idle),
	SHAPE(attached_small_leak),
	SHAPE(attached_cache_of_large_entries),
	{ 0 },
};
