/* Many threads run a program by vfork in one other pid namespace, round after round.
 *
 * Prints by how many pages the address space has grown in the last round. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { THREADS = 80, ROUNDS = 2 };

/* So long that heaptrack maps memory for its copy. */
static char *environment[20000], *arguments[] = { "true", NULL };
static pthread_barrier_t barrier;
static int namespace_fd;

OWN_FRAME void run_child(void)
{
	int status;
	pid_t child = vfork();
	if (child == 0)
		_exit(execve("/bin/true", arguments, environment));
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void *run_children(void *unused)
{
	REQUIRE(setns(namespace_fd, CLONE_NEWPID) == 0);
	for (int round = 0; round < ROUNDS; round++) {
		run_child();
		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
	}
	return unused;
}

/* Gives its first process. A thread can start no other while its children go to another namespace. */
static pid_t make_namespace(void)
{
	int own_fd = open("/proc/self/ns/pid", O_RDONLY);
	REQUIRE(unshare(CLONE_NEWPID) == 0);
	pid_t first = fork();
	if (first == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(pause());
	}
	namespace_fd = open("/proc/self/ns/pid_for_children", O_RDONLY);
	REQUIRE(setns(own_fd, CLONE_NEWPID) == 0);
	return first;
}

static long count_pages(void)
{
	long pages;
	FILE *file = fopen("/proc/self/statm", "r");
	REQUIRE(file && fscanf(file, "%ld", &pages) == 1 && fclose(file) == 0);
	return pages;
}

int main(void)
{
	for (size_t i = 0; i + 1 < sizeof environment / sizeof *environment; i++)
		environment[i] = "A=1";
	pid_t first = make_namespace();
	pthread_t threads[THREADS];
	REQUIRE(pthread_barrier_init(&barrier, NULL, THREADS + 1) == 0);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, run_children, NULL) == 0);
	long pages[ROUNDS];
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&barrier);
		pages[round] = count_pages();
		pthread_barrier_wait(&barrier);
	}
	for (int i = 0; i < THREADS; i++)
		REQUIRE(pthread_join(threads[i], NULL) == 0);
	REQUIRE(kill(first, SIGKILL) == 0 && waitpid(first, NULL, 0) == first);
	printf("%ld\n", pages[ROUNDS - 1] - pages[ROUNDS - 2]);
	return 0;
}
