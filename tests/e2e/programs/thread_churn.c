/* 4000 short-lived threads whose key destructor frees, allocates, and re-arms itself for a second round.
 * Right answer: tls_block 8000 calls / 0 leaked, thread_leak 4000 / 96000, destructor_leak 4000 / 160000.
 * Prints OK and the process's peak resident size. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { BATCHES = 500, BATCH = 8 };

static pthread_key_t key;
static _Thread_local void *volatile sink;
static _Thread_local int rearmed;

__attribute__((noipa)) static void *tls_block(void)
{
	return sink = malloc(512);
}
__attribute__((noipa)) static void thread_leak(void)
{
	sink = malloc(24);
}
__attribute__((noipa)) static void destructor_leak(void)
{
	sink = malloc(40);
}

static void destroy(void *block)
{
	free(block);
	if (!rearmed++)
		pthread_setspecific(key, tls_block());
	else
		destructor_leak();
}

static void *worker(void *arg)
{
	pthread_setspecific(key, tls_block());
	thread_leak();
	return arg;
}

int main(void)
{
	pthread_key_create(&key, destroy);
	for (int b = 0; b < BATCHES; b++) {
		pthread_t t[BATCH];
		for (int i = 0; i < BATCH; i++)
			if (pthread_create(&t[i], NULL, worker, NULL))
				return puts("FAIL pthread_create"), 1;
		for (int i = 0; i < BATCH; i++)
			pthread_join(t[i], NULL);
	}
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	printf("OK maxrss=%ld KiB\n", usage.ru_maxrss);
	return 0;
}
