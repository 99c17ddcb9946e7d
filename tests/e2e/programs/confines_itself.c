/* Leaves our reach step by step, and then starts threads, so that more lanes must be mapped. Needs root.
 * Right answer: before 1 call / 100 leaked, confined 100 / 20000; in a child made after that, in_child 1 / 300. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { THREADS = 100, NOBODY = 65534 };

LEAKS(before, 100)
LEAKS(confined, 200)
LEAKS(in_child, 300)

static pthread_barrier_t all_started;

static void *work(void *argument)
{
	confined();
	pthread_barrier_wait(&all_started);
	return argument;
}

int main(void)
{
	pthread_t threads[THREADS];
	before();
	closefrom(3);
	REQUIRE(chroot(".") == 0 && chdir("/") == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
	pthread_barrier_init(&all_started, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	if (fork() == 0) {
		in_child();
		return 0;
	}
	wait(NULL);
	REQUIRE(dup(0) == 3);
	return 0;
}
