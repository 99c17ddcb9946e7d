/* many_children COUNT [CALLS]: each child keeps a block and waits for the end of the input. It then makes CALLS
 * allocations on each of three threads. With no arguments, the program says READY and sleeps. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile kept;
static long calls;

__attribute__((noinline)) static void keep(void)
{
	kept = malloc(1000000);
}

__attribute__((noinline)) static void *churn(void *unused)
{
	for (long i = 0; i < calls; i++) {
		void *volatile block = malloc(1 + i % 100);
		free(block);
	}
	return unused;
}

static void run_child(int ready_fd)
{
	char byte;
	pthread_t threads[3];
	keep();
	close(ready_fd);
	while (read(STDIN_FILENO, &byte, 1) > 0)
		;
	for (int i = 0; calls && i < 3; i++)
		pthread_create(&threads[i], NULL, churn, NULL);
	for (int i = 0; calls && i < 3; i++)
		pthread_join(threads[i], NULL);
	exit(0);
}

int main(int argc, char **argv)
{
	int ready[2], failures = 0;
	char byte;
	if (pipe(ready) != 0)
		return 2;
	calls = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--) {
		pid_t child = fork();
		if (child == 0)
			run_child(ready[1]);
		failures += child < 0;
	}
	close(ready[1]);
	failures += read(ready[0], &byte, 1) != 0;
	puts("READY");
	fflush(stdout);
	if (argc == 1)
		pause();
	for (int status; wait(&status) > 0;)
		failures += status != 0;
	puts("DONE");
	return failures != 0;
}
