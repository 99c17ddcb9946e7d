/* Two threads keep running a program by vfork, each in a pid namespace of its own and with other pids. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { ROUNDS = 100 };

/* So long that heaptrack maps memory for its copy, and takes a while to fill it. */
static char *environment[20000], *arguments[] = { "true", NULL };
static pthread_barrier_t ready;

OWN_FRAME void run_child(int executes)
{
	int status;
	pid_t child = vfork();
	if (child == 0)
		_exit(executes ? execve("/bin/true", arguments, environment) : 0);
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void *run_children(void *skips_pids)
{
	REQUIRE(unshare(CLONE_NEWPID) == 0);
	pid_t first = fork();
	if (first == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(pause());
	}
	for (int round = 0; skips_pids && round < ROUNDS; round++)
		run_child(0);
	pthread_barrier_wait(&ready);
	for (int round = 0; round < ROUNDS; round++)
		run_child(1);
	REQUIRE(kill(first, SIGKILL) == 0 && waitpid(first, NULL, 0) == first);
	return NULL;
}

int main(void)
{
	pthread_t thread;
	for (size_t i = 0; i + 1 < sizeof environment / sizeof *environment; i++)
		environment[i] = "A=1";
	REQUIRE(pthread_barrier_init(&ready, NULL, 2) == 0);
	REQUIRE(pthread_create(&thread, NULL, run_children, &thread) == 0);
	run_children(NULL);
	return pthread_join(thread, NULL);
}
