#pragma once

#include <sched.h>
#include <stddef.h>

/* How many processors this thread may run on. If that cannot be told, it counts as very many. */
static inline size_t usable_processors(void)
{
	cpu_set_t allowed;
	return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}
