/* Three crowds of 1500 threads, one after another, each with stacks at other addresses.
 * Right answer: in_crowd 9000 calls / 90000 leaked. */
#include <pthread.h>

#include "sites.h"

enum { THREADS = 1500 };

LEAKS(in_crowd, 10)

static void *join_crowd(void *barrier)
{
	in_crowd();
	pthread_barrier_wait(barrier);
	in_crowd();
	return NULL;
}

int main(void)
{
	static pthread_t threads[THREADS];
	pthread_barrier_t barrier;
	pthread_barrier_init(&barrier, NULL, THREADS);
	for (size_t crowd = 1; crowd <= 3; crowd++) {
		pthread_attr_t attributes;
		pthread_attr_init(&attributes);
		pthread_attr_setstacksize(&attributes, crowd * 36 << 10);
		for (int i = 0; i < THREADS; i++)
			REQUIRE(pthread_create(&threads[i], &attributes, join_crowd, &barrier) == 0);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	return 0;
}
