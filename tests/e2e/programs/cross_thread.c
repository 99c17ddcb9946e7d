/* 8 threads trade blocks through shared slots, in one arena and above tcache size, so freed addresses are reused at
 * once. Right answer: produce 400000 calls / 0 leaked, regrow 400000 / 0, leak_racing 8000 / 8800000, leak_final 8 /
 * 32776. Prints OK. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 8, ROUNDS = 50000, SLOTS = 64, LEAK_EVERY = 50 };

static void *_Atomic slots[SLOTS];
static _Thread_local void *volatile sink;

__attribute__((noipa)) static void *produce(void)
{
	return sink = malloc(1100);
}
__attribute__((noipa)) static void *regrow(void *p, size_t n)
{
	return sink = realloc(p, n);
}
__attribute__((noipa)) static void leak_racing(void)
{
	sink = malloc(1100);
}
__attribute__((noipa)) static void leak_final(void)
{
	sink = malloc(4097);
}

static void *worker(void *arg)
{
	unsigned seed = (unsigned)(size_t)arg;
	for (int i = 0; i < ROUNDS; i++) {
		void *p = regrow(produce(), 2000 + rand_r(&seed) % 3001);
		free(atomic_exchange(&slots[rand_r(&seed) % SLOTS], p));
		if (i % LEAK_EVERY == 0)
			leak_racing();
	}
	leak_final();
	return NULL;
}

int main(void)
{
	pthread_t t[THREADS];
	mallopt(M_ARENA_MAX, 1);
	for (size_t i = 0; i < THREADS; i++)
		if (pthread_create(&t[i], NULL, worker, (void *)(i + 1)))
			return puts("FAIL pthread_create"), 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(t[i], NULL);
	for (int i = 0; i < SLOTS; i++)
		free(slots[i]);
	puts("OK");
	return 0;
}
