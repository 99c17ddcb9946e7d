/* Usage: children fork|exec|spawn|vfork|daemon. Parent: parent_before 1 call / 1111 leaked, parent_after 1 / 2222.
 * Child, 1 call each: child_fork 30001, child_exec 30002, child_spawn 30003, child_vfork 30004 (after its exec),
 * child_daemon 30005 (a grandchild that outlives the parent by 1 s). The parent prints OK. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE(name, n) \
	__attribute__((noipa)) static void name(void) \
	{ \
		sink = malloc(n); \
	}

static void *volatile sink;

SITE(parent_before, 1111)
SITE(parent_after, 2222)
SITE(child_fork, 30001)
SITE(child_exec, 30002)
SITE(child_spawn, 30003)
SITE(child_vfork, 30004)
SITE(child_daemon, 30005)

static void daemonize(void)
{
	setsid();
	if (fork())
		_exit(0);
	int null = open("/dev/null", O_RDWR);
	for (int fd = 0; fd < 3; fd++)
		dup2(null, fd);
	sleep(1);
	child_daemon();
	exit(0);
}

static pid_t start(char *how)
{
	char *args[] = { "/proc/self/exe", how, "child", NULL };
	pid_t pid;
	if (!strcmp(how, "spawn"))
		return posix_spawn(&pid, args[0], NULL, NULL, args, environ) ? -1 : pid;
	if (!strcmp(how, "vfork")) {
		if ((pid = vfork()) == 0) {
			execv(args[0], args);
			_exit(127);
		}
		return pid;
	}
	if ((pid = fork()) != 0)
		return pid;
	if (!strcmp(how, "daemon"))
		daemonize();
	if (!strcmp(how, "fork")) {
		child_fork();
		exit(0);
	}
	execv(args[0], args);
	_exit(127);
}

int main(int argc, char **argv)
{
	if (argc > 2) {
		if (!strcmp(argv[1], "exec"))
			child_exec();
		if (!strcmp(argv[1], "spawn"))
			child_spawn();
		if (!strcmp(argv[1], "vfork"))
			child_vfork();
		return 0;
	}
	int status;
	parent_before();
	pid_t pid = start(argc > 1 ? argv[1] : "fork");
	int ok = pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
	parent_after();
	puts(ok ? "OK" : "FAIL");
	return !ok;
}
