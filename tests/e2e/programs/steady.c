/* Usage: steady [TICKS, default 300]. Each 10 ms tick makes 1000 steady_temp calls (0 leaked) and one steady_leak call
 * (1000 bytes leaked): by default 300000 calls / 0 and 300 / 300000.
 * Prints READY with its pid, then OK with the longest time one tick took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void *volatile sink;

__attribute__((noipa)) static void steady_temp(size_t n)
{
	sink = malloc(n);
	free(sink);
	sink = NULL;
}
__attribute__((noipa)) static void steady_leak(void)
{
	sink = malloc(1000);
}

static long now_ms(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
	int ticks = argc > 1 ? atoi(argv[1]) : 300;
	unsigned seed = 1;
	long longest = 0;
	setlinebuf(stdout);
	printf("READY %d\n", (int)getpid());
	for (int tick = 0; tick < ticks; tick++) {
		long start = now_ms();
		for (int i = 0; i < 1000; i++)
			steady_temp(1 + rand_r(&seed) % 500);
		steady_leak();
		usleep(10000);
		long took = now_ms() - start;
		if (took > longest)
			longest = took;
	}
	printf("OK longest tick %ld ms\n", longest);
	return 0;
}
