/* The program that the seeds are made from: a little of everything. With an argument, it stops for a core file. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/heaptrack_api.h"

static void *volatile kept[8];

static inline __attribute__((always_inline)) void *link_to(void *next)
{
	void **block = calloc(1, 40);
	*block = next;
	return block;
}

static void *work(void *argument)
{
	kept[0] = link_to(link_to(argument));
	free(kept[1] = strdup("temporary"));
	return NULL;
}

int main(int argc, __attribute__((unused)) char **argv)
{
	pthread_t thread;
	pthread_attr_t small_stack;
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 32 << 10);
	pthread_create(&thread, &small_stack, work, NULL);
	pthread_join(thread, NULL);
	heaptrack_report_mark("one");
	kept[2] = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int round = 1; round < 5; round++) {
		kept[3] = realloc(kept[3], round * 700);
		kept[4] = link_to(NULL);
		free(kept[5] = aligned_alloc(64, 128));
		usleep(200000);
	}
	munmap(kept[2], 4096);
	heaptrack_report_mark("two");
	kept[6] = malloc(140000);
	if (argc > 1)
		abort();
	return 0;
}
