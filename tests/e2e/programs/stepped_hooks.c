/* Usage: stepped_hooks busy|resume
 * busy: a signal handler allocates and maps after each instruction of the main hooks, but not inside libc.
 * resume: it ends a pause at the Nth instruction of a malloc, for each N.
 *
 * Right answer, for the two numbers that it prints: in_handler twice the first in calls, with nothing leaked, and as
 * many pages mapped; afterwards the second in calls, each leaking 30 bytes; interrupted 3 calls, 200 bytes, 3 pages. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <sys/mman.h>

#include "heaptrack_api.h"
#include "stepping.h"

enum { PAGE_BYTES = 4096 };

static volatile int handler_calls, later_calls, steps_left;
static struct dl_find_object libc;

LEAKS(afterwards, 30)

static inline __attribute__((always_inline)) char *map(size_t pages)
{
	return mmap(NULL, pages * PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

OWN_FRAME void in_handler(void)
{
	void *volatile block = malloc(10);
	free(block = realloc(block, 100));
	REQUIRE(munmap(map(2), PAGE_BYTES) == 0);
	handler_calls++;
}

/* glibc's allocator cannot be entered twice. */
static void work_outside_libc(void)
{
	if (stepped_address - (uintptr_t)libc.dlfo_map_start >= (uintptr_t)(libc.dlfo_map_end - libc.dlfo_map_start))
		in_handler();
}

OWN_FRAME void interrupted(void)
{
	free(sink = calloc(1, 10));
	sink = malloc(10);
	sink = realloc(sink, 200);
	REQUIRE(munmap(mremap(map(1), PAGE_BYTES, 4UL * PAGE_BYTES, MREMAP_MAYMOVE), PAGE_BYTES) == 0);
}

static void resume_at_last_step(void)
{
	if (steps_left--)
		return;
	heaptrack_report_resume();
	REQUIRE(munmap(map(1), PAGE_BYTES) == 0);
	is_stepping = 0;
}

static void resume_at_each_step(void)
{
	for (int steps = 0; steps_left < 0 || !steps; steps++) {
		heaptrack_report_pause();
		free(sink = malloc(10));
		steps_left = steps;
		start_stepping(resume_at_last_step);
		sink = malloc(10);
		is_stepping = 0;
		heaptrack_report_resume();
		afterwards();
		later_calls++;
	}
}

int main(int argc, char **argv)
{
	REQUIRE(_dl_find_object((void *)gnu_get_libc_version(), &libc) == 0);
	if (strcmp(argv[argc - 1], "resume") == 0) {
		resume_at_each_step();
		interrupted();
	} else {
		start_stepping(work_outside_libc);
		interrupted();
		is_stepping = 0;
	}
	printf("%d %d\n", handler_calls, later_calls);
	return 0;
}
