/* Forks, also while other threads allocate. Right answer: in_child 1 call / 500 leaked in each of 60 children,
 * and nothing of the parent's. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

LEAKS(in_parent, 400)
LEAKS(in_child, 500)

static atomic_bool stop;

static void *churn(void *argument)
{
	while (!stop) {
		sink = malloc(64);
		free(sink);
	}
	return argument;
}

/* _Fork runs no handlers, so the library is on its own in noticing it. It is safe with malloc only on one thread. */
static void run_child(pid_t (*make)(void), void *inherited)
{
	int status;
	pid_t pid = make();
	if (pid == 0) {
		free(inherited);
		in_child();
		_exit(0);
	}
	REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
}

int main(void)
{
	pthread_t threads[3];
	in_parent();
	for (int i = 0; i < 20; i++)
		run_child(_Fork, sink);
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, churn, NULL);
	for (int i = 0; i < 40; i++)
		run_child(fork, sink);
	stop = 1;
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
