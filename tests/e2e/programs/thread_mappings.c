/* Prints how many mappings 3,000 threads that allocate have added, beyond the two of each one's stack. */
#include <pthread.h>

#include "sites.h"

enum { THREADS = 3000 };

static pthread_barrier_t started, counted;

LEAKS(in_thread, 10)

static int count_mappings(void)
{
	int count = 0;
	FILE *maps = fopen("/proc/self/maps", "r");
	for (int letter; (letter = getc(maps)) != EOF;)
		count += letter == '\n';
	fclose(maps);
	return count;
}

static void *run(void *unused)
{
	in_thread();
	pthread_barrier_wait(&started);
	pthread_barrier_wait(&counted);
	return unused;
}

int main(void)
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 10);
	pthread_barrier_init(&started, NULL, 2);
	pthread_barrier_init(&counted, NULL, THREADS + 1);
	int before = count_mappings();
	for (int i = 0; i < THREADS; i++) {
		REQUIRE(pthread_create(&thread, &attributes, run, NULL) == 0);
		pthread_barrier_wait(&started);
	}
	printf("%d\n", count_mappings() - before - 2 * THREADS);
	return 0;
}
