// build: -Wl,-z,now
/* Waits on a stack with a protected page, as a garbage collector's stack barrier makes one. Usage: MODE */
#include "attach_common.h"

#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>

enum { LARGEST_PAGE_BYTES = 1 << 16, PATTERN = 0x5a, WAIT_FRAMES_BYTES = 512 };

static void protect(uintptr_t page, int rights)
{
	REQUIRE(mprotect((void *)page, getpagesize(), rights) == 0);
}

KEEP static void wait_below_barrier(void)
{
	char frames[3 * LARGEST_PAGE_BYTES];
	memset(frames, PATTERN, sizeof frames);
	uintptr_t page = (uintptr_t)(frames + sizeof frames / 2) & -(uintptr_t)getpagesize();
	protect(page, PROT_NONE);
	say("READY\n");
	wait_for_stop();
	protect(page, PROT_READ | PROT_WRITE);
	for (size_t i = 0; i < sizeof frames; i++)
		REQUIRE(frames[i] == PATTERN);
}

static void *run_below_barrier(void *argument)
{
	wait_below_barrier();
	exit(at_stop());
	return argument;
}

static void *run_plainly(void *argument)
{
	wait_for_stop();
	return argument;
}

static void in_thread(void)
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, run_below_barrier, NULL) == 0);
	pthread_exit(NULL);
}

KEEP static void wait_just_above(uintptr_t page)
{
	volatile char filler[(uintptr_t)__builtin_frame_address(0) - (page + getpagesize()) - WAIT_FRAMES_BYTES];
	filler[0] = 0;
	say("READY\n");
	wait_for_stop();
	REQUIRE(filler[0] == 0);
}

KEEP static uintptr_t grow_stack(void)
{
	volatile char frames[3 * LARGEST_PAGE_BYTES];
	frames[0] = 0;
	return (uintptr_t)(frames + sizeof frames / 2) & -(uintptr_t)getpagesize();
}

/* The first thread has next to no room left, and the second has plenty. */
static void above_guard(void)
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, run_plainly, NULL) == 0);
	uintptr_t page = grow_stack();
	protect(page, PROT_NONE);
	wait_just_above(page);
	protect(page, PROT_READ | PROT_WRITE);
	REQUIRE(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	run_mode((const struct mode[]){ { "first", wait_below_barrier },
					{ "thread", in_thread },
					{ "above_guard", above_guard },
					{ 0 } },
		 argv);
	return at_stop();
}
