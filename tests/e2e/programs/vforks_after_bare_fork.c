/* Usage: vforks_after_bare_fork vfork|clone. As in a sandbox, a child is forked without the handlers of pthread_atfork.
 * The first thing that it does is to run a helper from a task that shares its memory. Right answer: that child leaks
 * 300 bytes in in_child, and exits with 7. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

static _Alignas(16) char stacks[2][1 << 18];

LEAKS(in_child, 300)

static int run_helper(__attribute__((unused)) void *unused)
{
	_exit(execl("/bin/true", "true", NULL));
}

OWN_FRAME pid_t vfork_helper(void)
{
	pid_t helper = vfork();
	if (helper == 0)
		run_helper(NULL);
	return helper;
}

static int run_child(void *how)
{
	int status;
	pid_t helper = strcmp(how, "vfork") == 0
			       ? vfork_helper()
			       : clone(run_helper, stacks + 2, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
	REQUIRE(waitpid(helper, &status, 0) == helper && status == 0);
	usleep(300000);
	in_child();
	_exit(7);
}

int main(int argc, char **argv)
{
	int status;
	REQUIRE(argc == 2 && clone(run_child, stacks + 1, SIGCHLD, argv[1]) > 0);
	REQUIRE(wait(&status) > 0 && WEXITSTATUS(status) == 7);
	return 0;
}
