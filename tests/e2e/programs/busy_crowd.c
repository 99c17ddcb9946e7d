/* Once its input ends, 100 threads each make 30000 blocks, and swap them for others that any of them has made.
 * Right answer: swap 3000000 calls / 6400 leaked. */
#include <pthread.h>
#include <stdatomic.h>

#include "sites.h"

enum { THREADS = 100, CALLS = 30000, PLACES = 64 };

static void *_Atomic places[PLACES];
static pthread_barrier_t start;

OWN_FRAME void *swap(void *unused)
{
	pthread_barrier_wait(&start);
	for (int i = 0; i < CALLS; i++)
		free(atomic_exchange(&places[i % PLACES], malloc(100)));
	return unused;
}

int main(void)
{
	pthread_t threads[THREADS];
	pthread_barrier_init(&start, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, swap, NULL) == 0);
	puts("READY");
	fflush(stdout);
	REQUIRE(getchar() == EOF);
	pthread_barrier_wait(&start);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
