/* The functions that allocate, and the loops that several programs share. */
#include <stdlib.h>
#include <sys/mman.h>

#include "shapes.h"

#define SITE __attribute__((noinline))

void *volatile sink;
void *slots[SLOTS], *spare_slots[SLOTS];
int used;

int any_below(int limit)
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

void collect(int left)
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

void serve(int ticks, size_t leaked_bytes)
{
	TICKS (ticks) {
		request();
		if (leaked_bytes)
			leak_block(leaked_bytes);
	}
}

void idle_with_heartbeat(int ticks)
{
	TICKS (ticks)
		if (tick % 10 == 0)
			heartbeat();
}

void wait_for_attach(void)
{
	char line;
	if (write(STDOUT_FILENO, "READY\n", 6) < 0 || read(STDIN_FILENO, &line, 1) < 0)
		exit(1);
}

void attached_cache(size_t least_bytes, int spread_bytes, size_t leaked_bytes)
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
