/* For 150 ticks of 10 ms: load_at_start keeps 2,000,000 bytes from the first tick, fill_cache adds 10,000 bytes in each
 * of the first 50, and leak_steadily leaks 1,000 bytes in each. The marks "warm" and "done" enclose the last 100. */
#include <stdlib.h>
#include <unistd.h>

#include "heaptrack_api.h"

#ifndef LEAK_BYTES
#define LEAK_BYTES 1000
#endif
#ifndef TICK_US
#define TICK_US 10000
#endif

#define SITE __attribute__((noipa)) static void

static void *volatile sink;

SITE load_at_start(void)
{
	sink = malloc(2000000);
}

SITE fill_cache(void)
{
	sink = malloc(10000);
}

SITE leak_steadily(void)
{
	sink = malloc(LEAK_BYTES);
}

SITE use_scratch(void)
{
	void *block = sink = malloc(64);
	free(block);
	sink = NULL;
}

int main(void)
{
	load_at_start();
	for (int tick = 0; tick < 150; tick++) {
		if (tick == 50)
			heaptrack_report_mark("warm");
		if (tick < 50)
			fill_cache();
		leak_steadily();
		use_scratch();
		usleep(TICK_US);
	}
	heaptrack_report_mark("done");
	return 0;
}
