/* Small programs whose memory has a known shape. A function whose name starts with leak_ grows without bound under
 * load, and no other does. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

#define TICKS(count) for (int tick = 0; tick < (count); tick++, usleep(10000))
#define TIMES(count) for (int time = 0, times = (count); time < times; time++)

struct shape {
	const char *name;
	void (*run)(void);
};

// clang-format off
#define SHAPE(name) { #name, name }
// clang-format on

/* Each list ends with zeros. */
extern const struct shape leaking_shapes[], healthy_shapes[], attached_shapes[], held_out_shapes[];

enum { SLOTS = 20000 };

extern void *volatile sink;
extern void *slots[SLOTS], *spare_slots[SLOTS];
extern int used;

int any_below(int limit);
void request(void);
void heartbeat(void);
void leak_block(size_t bytes);
void load(size_t bytes);
void cache(int slot, size_t bytes);
void cache_key(int slot, size_t bytes);
void garbage(size_t bytes);
void leak_among_garbage(bool kept);
void collect(int left);
void leak_into_array(void);
void leak_mapping(int flags, int fd);
void cache_mapping(int slot);
void serve(int ticks, size_t leaked_bytes);
void idle_with_heartbeat(int ticks);
void wait_for_attach(void);
void attached_cache(size_t least_bytes, int spread_bytes, size_t leaked_bytes);
