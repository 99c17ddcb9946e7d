/* Usage: thread_pool THREADS CALLS. Each thread allocates once as it starts. The last four then take turns to serve
 * requests of 5000 allocations. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

enum { MOST_THREADS = 10000, BUSY_THREADS = 4, REQUEST_CALLS = 5000 };

static sem_t requests[MOST_THREADS], done;
static void *volatile sink;

static void *serve(void *request)
{
	for (int calls = 1;; calls = REQUEST_CALLS) {
		for (int i = 0; i < calls; i++)
			free(sink = malloc(16 + i % 8 * 16));
		sem_post(&done);
		sem_wait(request);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	int count = argc == 3 ? atoi(argv[1]) : 0;
	if (count < BUSY_THREADS || count > MOST_THREADS)
		return 2;
	sem_init(&done, 0, 0);
	for (int i = 0; i < count; i++) {
		sem_init(&requests[i], 0, 0);
		if (pthread_create(&(pthread_t){ 0 }, NULL, serve, &requests[i]) != 0)
			return 1;
		sem_wait(&done);
	}
	for (int i = 0; i < atoi(argv[2]) / REQUEST_CALLS; i++) {
		sem_post(&requests[count - 1 - i % BUSY_THREADS]);
		sem_wait(&done);
	}
	return 0;
}
