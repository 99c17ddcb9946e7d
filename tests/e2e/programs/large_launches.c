/* Starts `large_launches child` from a 32 KiB thread in every way that could take stack in proportion to its input.
 * Right answer: in_child 23 calls / 2300 leaked, in 23 children. */
#define _GNU_SOURCE
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { VARIABLES = 10000, COMMAND_BYTES = 100000 };

static char *environment[VARIABLES + 1], command[COMMAND_BYTES];

LEAKS(in_child, 100)

static long mapped_pages(void)
{
	static char text[64];
	FILE *file = fopen("/proc/self/statm", "r");
	REQUIRE(file && fgets(text, sizeof text, file) && fclose(file) == 0);
	return atol(text);
}

static void *launch(void *program)
{
	char *arguments[] = { program, "child", NULL };
	pid_t child;
	int status;
	REQUIRE(posix_spawn(&child, program, NULL, NULL, arguments, environment) == 0 && wait(&status) && !status);
	long pages = mapped_pages();
	for (int i = 0; i < 20; i++) {
		if (vfork() == 0)
			_exit(execve(program, arguments, environment));
		REQUIRE(wait(&status) > 0 && !status);
	}
	/* The copies of the environment must not pile up in the parent. */
	REQUIRE(mapped_pages() - pages < 100);
	clearenv();
	memset(stpcpy(stpcpy(command, program), " child #"), 'x', COMMAND_BYTES - 1000);
	REQUIRE(system(command) == 0 && pclose(popen(command, "r")) == 0);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		in_child();
		return 0;
	}
	for (int i = 0; i < VARIABLES; i++)
		REQUIRE(asprintf(&environment[i], "SERVICE_%d_PORT=80", i) > 0);
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 32 << 10);
	REQUIRE(pthread_create(&thread, &attributes, launch, argv[0]) == 0);
	return pthread_join(thread, NULL);
}
