/* Usage: attach_leaves exit|exec|fork. With threads at work, it exits or runs itself again as soon as it is traced.
 * With "fork", one thread forks children that call dlopen while the main thread sleeps. */
#include "attach_common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

static char **arguments;

static void *rest(void *argument)
{
	for (;;)
		pause();
	return argument;
}

static bool is_traced(void)
{
	char text[4096] = "";
	int fd = open("/proc/self/status", O_RDONLY);
	REQUIRE(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
	return !strstr(text, "TracerPid:\t0");
}

static void *leave(void *argument)
{
	while (!is_traced())
		;
	if (strcmp(arguments[1], "exec") == 0)
		execl(arguments[0], arguments[0], "wait", NULL);
	_exit(0);
	return argument;
}

static void *fork_loaders(void *argument)
{
	if (fork() == 0) {
		wait_for_stop();
		_exit(0);
	}
	for (say("READY\n"); !told_to_stop();) {
		pid_t children[4];
		for (int i = 0; i < 4; i++)
			if ((children[i] = fork()) == 0)
				_exit(!dlopen("libm.so.6", RTLD_NOW));
		for (int i = 0, status; i < 4; i++)
			REQUIRE(waitpid(children[i], &status, 0) > 0 && status == 0);
	}
	_exit(at_stop());
	return argument;
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	arguments = argv;
	sink = malloc(100);
	if (strcmp(argv[1], "wait") == 0) {
		wait_for_stop();
		return at_stop();
	}
	bool forks = strcmp(argv[1], "fork") == 0;
	pthread_t thread;
	for (int i = 0; i < (forks ? 0 : 50); i++)
		pthread_create(&thread, NULL, rest, NULL);
	pthread_create(&thread, NULL, forks ? fork_loaders : leave, NULL);
	if (!forks)
		say("READY\n");
	rest(NULL);
}
