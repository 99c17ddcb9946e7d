/* Usage: killed_vfork_child allocates|executes reaps|leaves|joins|repeats. After a byte of input, a child of vfork
 * prints its pid, and makes calls until someone kills it. After another byte the parent allocates: once it has reaped
 * the child, before it does, in another thread, or after a second child. Prints OK if nothing came of it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { FIRST_FILE = 3, LAST_FILE = 15 };

LEAKS(before, 100)

static void *churn(void *argument)
{
	for (int i = 0; i < 20000; i++) {
		void *volatile block = malloc(40);
		free(block);
	}
	return argument;
}

static void await_input(void)
{
	char byte;
	REQUIRE(read(STDIN_FILENO, &byte, 1) == 1);
}

static pthread_barrier_t barrier;

static void *churn_later(void *argument)
{
	pthread_barrier_wait(&barrier);
	return churn(argument);
}

static void run_child(int executes)
{
	char line[32];
	int length = snprintf(line, sizeof line, "CHILD %d\n", (int)getpid());
	if (write(STDOUT_FILENO, line, length) != length)
		_exit(1);
	for (;;) {
		if (executes)
			execl("./not_a_program", "not_a_program", NULL);
		else
			churn(NULL);
	}
}

#ifdef BY_CLONE
static int run_cloned_child(void *executes)
{
	run_child(*(int *)executes);
	return 0;
}

OWN_FRAME pid_t start_child(int executes)
{
	static _Alignas(16) char stack[1 << 18];
	return clone(run_cloned_child, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &executes);
}
#else
#ifdef UNSEEN
/* libc's other name for it, which has no hook while it is not yet bound. */
pid_t __vfork(void) __attribute__((returns_twice));
#define vfork __vfork
#endif

OWN_FRAME pid_t start_child(int executes)
{
	pid_t child = vfork();
	if (child == 0)
		run_child(executes);
	return child;
}
#endif

OWN_FRAME void run_true(void)
{
	int status;
	pid_t child = vfork();
	if (child == 0)
		_exit(execl("/bin/true", "true", NULL));
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	pthread_t thread;
	int status, joins = strcmp(argv[2], "joins") == 0, reaps = strcmp(argv[2], "reaps") == 0;
	pthread_barrier_init(&barrier, NULL, 2);
	REQUIRE(!joins || pthread_create(&thread, NULL, churn_later, NULL) == 0);
	before();
	puts("READY");
	fflush(stdout);
	await_input();
	pid_t child = start_child(strcmp(argv[1], "executes") == 0);
	await_input();
	/* One of these has the number at which the child had opened the FIFO. */
	for (int fd = FIRST_FILE; fd <= LAST_FILE; fd++)
		REQUIRE(dup2(STDERR_FILENO, fd) == fd);
	REQUIRE(!reaps || waitpid(child, &status, 0) == child);
	if (strcmp(argv[2], "repeats") == 0)
		run_true();
	if (joins) {
		pthread_barrier_wait(&barrier);
		pthread_join(thread, NULL);
	}
	churn(NULL);
	REQUIRE(reaps || waitpid(child, &status, 0) == child);
	REQUIRE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	run_true();
	for (int fd = FIRST_FILE; fd <= LAST_FILE; fd++)
		REQUIRE(fcntl(fd, F_GETFD) == 0);
	sigset_t blocked;
	REQUIRE(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGTERM));
	puts("OK");
	return 0;
}
