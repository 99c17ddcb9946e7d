/* Usage: churn THREADS DEPTH CALLS. Each thread makes CALLS allocations from two sites under DEPTH frames. */
#include <pthread.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noipa)) static void

enum { KEPT = 1024, MAX_THREADS = 256 };

static _Thread_local void *volatile kept[KEPT], *volatile sink;
static long depth, calls;

NOINLINE replace(long i)
{
	free(kept[i % KEPT]);
	kept[i % KEPT] = malloc(16 + i % 8 * 16);
}
NOINLINE temporary(void)
{
	sink = malloc(40);
	free(sink);
}

NOINLINE descend(long left)
{
	if (left > 0)
		descend(left - 1);
	else
		for (long i = 0; i < calls; i++)
			i % 3 ? replace(i) : temporary();
	sink = NULL;
}

static void *work(void *arg)
{
	descend(depth);
	return arg;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	if (argc != 4 || atoi(argv[1]) > MAX_THREADS)
		return 2;
	int count = atoi(argv[1]);
	depth = atol(argv[2]);
	calls = atol(argv[3]);
	for (int i = 1; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	work(NULL);
	for (int i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
