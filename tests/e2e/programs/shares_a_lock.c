/* Usage: shares_a_lock thread|child exits|executes|loses-first-thread|unshares. A thread and a child of vfork each
 * print their id, and wait for a file: `thread` or `child`. The one that is named then allocates until there is a file
 * `stop`, and the other briefly. Each prints DONE if its signal mask is still its own, and the child runs echo. At the
 * file `end`, the first thread exits or runs cat, if it is to. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

static int child_is_busy, unshares;

LEAKS(before, 100)

static void await_file(const char *name)
{
	while (access(name, F_OK) != 0)
		usleep(1000);
}

static void say(const char *word, const char *rest)
{
	char line[64];
	int length = snprintf(line, sizeof line, "%s %s\n", word, rest);
	REQUIRE(write(STDOUT_FILENO, line, length) == length);
}

OWN_FRAME void take_part(const char *name, int is_busy, int signal_to_block)
{
	/* This has the ids of the test's pid namespace. */
	char path[48] = "";
	REQUIRE(readlink("/proc/thread-self", path, sizeof path - 1) > 0);
	sigset_t mask;
	sigemptyset(&mask);
	sigaddset(&mask, signal_to_block);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	free(sink = malloc(40));
	say(name, path);
	await_file(name);
	/* Either takes the FIFO's lock, as it writes a full batch. */
	do
		for (int i = 0; i < 20000; i++)
			free(sink = malloc(40));
	while (is_busy && access("stop", F_OK) != 0);
	sigprocmask(SIG_SETMASK, NULL, &mask);
	if (sigismember(&mask, signal_to_block) && sigismember(&mask, SIGUSR1) != sigismember(&mask, SIGUSR2))
		say("DONE", name);
}

static void *in_thread(void *unused)
{
	take_part("thread", !child_is_busy, SIGUSR1);
	return unused;
}

static void run_child(void)
{
	take_part("child", child_is_busy, SIGUSR2);
	_exit(execl("/bin/echo", "echo", "ECHO", NULL));
}

static void *start_child(void *unused)
{
	/* So the child has the number 2, which is another process's outside, or nobody's. */
	pid_t first = 0;
	REQUIRE(!unshares || unshare(CLONE_NEWPID) == 0);
	if (unshares && (first = fork()) == 0) {
		await_file("end");
		_exit(0);
	}
	pid_t child = vfork();
	if (child == 0)
		run_child();
	REQUIRE(waitpid(child, NULL, 0) == child && (!first || waitpid(first, NULL, 0) == first));
	return unused;
}

static void execute_unseen(const char *path, char **arguments)
{
#ifdef __x86_64__
	long number = SYS_execve;
	__asm__ volatile("syscall" : "+a"(number) : "D"(path), "S"(arguments), "d"(0L) : "rcx", "r11", "memory");
#else
	register long x8 __asm__("x8") = SYS_execve, x0 __asm__("x0") = (long)path;
	register long x1 __asm__("x1") = (long)arguments, x2 __asm__("x2") = 0;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#endif
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	pthread_t threads[2];
	child_is_busy = strcmp(argv[1], "child") == 0;
	unshares = strcmp(argv[2], "unshares") == 0;
	before();
	REQUIRE(pthread_create(&threads[0], NULL, in_thread, NULL) == 0);
	REQUIRE(pthread_create(&threads[1], NULL, start_child, NULL) == 0);
	if (strcmp(argv[2], "loses-first-thread") == 0)
		pthread_exit(NULL);
	await_file("end");
	/* Past the hooks, which would wait for the lock. */
	if (strcmp(argv[2], "executes") == 0)
		execute_unseen("/bin/cat", (char *[]){ "cat", NULL });
	if (strcmp(argv[2], "exits") == 0)
		syscall(SYS_exit_group, 0);
	return pthread_join(threads[0], NULL) || pthread_join(threads[1], NULL);
}
