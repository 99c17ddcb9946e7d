/* Usage: vforks_elsewhere allocates|executes. A second thread's child of vfork is in a pid namespace of its own. It
 * allocates, or runs a program while the first thread is in the middle of a spawn.
 *
 * Right answer, if it allocates: the thread `second` leaks 1000007 bytes, without the 500 of in_first. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

/* So long that heaptrack maps memory for its copy. */
static char *environment[2000], *arguments[] = { "true", NULL };
static int executes;

LEAKS(in_child, 7)
LEAKS(in_second, 1000000)
LEAKS(in_first, 500)

OWN_FRAME void run_child(void)
{
	if (executes)
		_exit(execve("/bin/true", arguments, environment));
	in_child();
	_exit(0);
}

static void *in_thread(void *unused)
{
	int status;
	prctl(PR_SET_NAME, "second");
	REQUIRE(!executes || open("begun", O_WRONLY) >= 0);
	REQUIRE(unshare(CLONE_NEWPID) == 0);
	pid_t child = vfork();
	if (child == 0)
		run_child();
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
	REQUIRE(!executes || open("go", O_WRONLY) >= 0);
	in_second();
	return unused;
}

static void spawn_slowly(void)
{
	pid_t child;
	int status;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, 20, "begun", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, 21, "go", O_RDONLY, 0);
	REQUIRE(posix_spawn(&child, "/bin/true", &actions, NULL, arguments, environment) == 0);
	REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	executes = strcmp(argv[argc - 1], "executes") == 0;
	for (size_t i = 0; i + 1 < sizeof environment / sizeof *environment; i++)
		environment[i] = "A=1";
	REQUIRE(mkfifo("begun", 0600) == 0 && mkfifo("go", 0600) == 0);
	REQUIRE(pthread_create(&thread, NULL, in_thread, NULL) == 0);
	if (executes)
		spawn_slowly();
	pthread_join(thread, NULL);
	in_first();
	return 0;
}
