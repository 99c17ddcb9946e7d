// build: -O0
/* Loads and unloads plugins a and b until the loader gives b the same entry and place each time, and then c and b.
 * Right answers, as calls: in_a 22, in_b 23, in_c 1. */
#include "sites.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 24, GAP_BYTES = 1 << 20 };

static char *reserve(void)
{
	char *start = mmap(NULL, GAP_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(start != MAP_FAILED);
	return start;
}

OWN_FRAME void run_round(int round)
{
	void *plugins[] = { dlopen(round < ROUNDS - 1 ? "./plugin_a.so" : "./plugin_c.so", RTLD_NOW),
			    dlopen("./plugin_b.so", RTLD_NOW) };
	REQUIRE(plugins[0] && plugins[1]);
	for (int i = 0; i < 2 && round != ROUNDS - 2; i++)
		((void (*)(void))dlsym(plugins[i], "plugin_run"))();
	/* This fences in the place of b, which c is too large for. */
	if (round == 0)
		reserve();
	REQUIRE(dlclose(plugins[1]) == 0 && dlclose(plugins[0]) == 0);
}

int main(void)
{
	/* A hole for a alone. */
	REQUIRE(munmap(reserve() + getpagesize(), 20 * (size_t)getpagesize()) == 0);
	for (volatile int round = 0; round < ROUNDS; round++)
		run_round(round);
	return 0;
}
