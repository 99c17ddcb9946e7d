/* Usage: attach_workers pool|orphans|growing COUNT
 * pool: COUNT workers, each with one child of its own, exist before READY.
 * orphans: the same, but the first process ends when the file "leave" appears.
 * growing: when the file "grow" appears, each process forks one more, every few milliseconds, until there are COUNT.
 * When the stop file appears, every process but the first leaks 5003 bytes in worker_leak. */
#include "attach_common.h"

#include <sys/wait.h>

KEEP static void worker_leak(void)
{
	sink = malloc(5003);
}

static void wait_for_children(void)
{
	for (int status; wait(&status) > 0;)
		REQUIRE(status == 0);
}

static void work(void)
{
	wait_for_stop();
	worker_leak();
	wait_for_children();
	exit(0);
}

static void wait_for_file(const char *name)
{
	while (access(name, F_OK) != 0)
		usleep(1000);
}

static bool is_child(void)
{
	pid_t pid = fork();
	REQUIRE(pid >= 0);
	return pid == 0;
}

static void start_pool(long count)
{
	int started[2];
	char byte;
	REQUIRE(pipe(started) == 0);
	for (long i = 0; i < count; i++) {
		if (is_child()) {
			if (is_child())
				REQUIRE(write(started[1], "", 1) == 1);
			work();
		}
		REQUIRE(read(started[0], &byte, 1) == 1);
	}
}

static void start_chain(long count)
{
	if (!is_child())
		return;
	wait_for_file("grow");
	do
		usleep(3000);
	while (--count > 0 && is_child());
	if (count == 0)
		say("GROWN\n");
	work();
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	(strcmp(argv[1], "growing") == 0 ? start_chain : start_pool)(strtol(argv[2], NULL, 10));
	say("READY\n");
	if (strcmp(argv[1], "orphans") == 0) {
		wait_for_file("leave");
		return 0;
	}
	wait_for_stop();
	wait_for_children();
	return at_stop();
}
