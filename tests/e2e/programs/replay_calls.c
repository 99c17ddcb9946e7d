/* The main thread makes one call of each kind. Then a producer hands blocks to a consumer through a short queue, so
 * that 200 MB pass through a heap that never holds more than a few of them. Every size is 1000 or more. */
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>

#include "sites.h"

enum { BLOCKS = 2000, BLOCK_BYTES = 100000, QUEUE = 8 };

static void *queue[QUEUE];
static sem_t filled, vacant;

static void *produce(void *argument)
{
	for (int i = 0; i < BLOCKS; i++) {
		sem_wait(&vacant);
		queue[i % QUEUE] = malloc(BLOCK_BYTES + i);
		sem_post(&filled);
	}
	return argument;
}

static void *consume(void *argument)
{
	for (int i = 0; i < BLOCKS; i++) {
		sem_wait(&filled);
		free(sink = realloc(queue[i % QUEUE], 2000 + i));
		sem_post(&vacant);
	}
	return argument;
}

static void each_kind(void)
{
	volatile size_t too_much = PTRDIFF_MAX, nothing = 0;
	void *volatile none = NULL;
	void *first = sink = malloc(1001);
	sink = calloc(2, 501);
	void *volatile grown = realloc(none, 1003);
	sink = aligned_alloc(256, 1024);
	grown = realloc(grown, 300004);
	REQUIRE(!(sink = realloc(grown, too_much)));
	free(first);
	grown = reallocarray(grown, 5, 201);
	sink = realloc(grown, nothing);
}

int main(void)
{
	pthread_t producer, consumer;
	each_kind();
	sem_init(&filled, 0, 0);
	sem_init(&vacant, 0, QUEUE);
	REQUIRE(pthread_create(&producer, NULL, produce, NULL) == 0);
	REQUIRE(pthread_create(&consumer, NULL, consume, NULL) == 0);
	pthread_join(producer, NULL);
	pthread_join(consumer, NULL);
	return 0;
}
