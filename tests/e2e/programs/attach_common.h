/* What the programs that get attached to share. They print READY, work until the file "stop" appears, and print OK. */
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, unused))
#define REQUIRE(condition) ((condition) ? (void)0 : failed(#condition, __LINE__))

static _Thread_local void *volatile sink;

KEEP static void failed(const char *what, int line)
{
	dprintf(STDOUT_FILENO, "FAIL line %d: %s (errno %d)\n", line, what, errno);
	_exit(1);
}

KEEP static void say(const char *line)
{
	REQUIRE(write(STDOUT_FILENO, line, strlen(line)) > 0);
}

KEEP static bool told_to_stop(void)
{
	return access("stop", F_OK) == 0;
}

KEEP static void wait_for_stop(void)
{
	while (!told_to_stop())
		usleep(5000);
}

/* Right answer: 1 call, 7002 bytes leaked. */
KEEP static int at_stop(void)
{
	sink = malloc(7002);
	say("OK\n");
	return 0;
}

struct mode {
	const char *name;
	void (*run)(void);
};

/* Runs the mode that the first argument names. The list ends with an empty entry. */
KEEP static void run_mode(const struct mode *modes, char **argv)
{
	while (modes->name && argv[1] && strcmp(modes->name, argv[1]) != 0)
		modes++;
	REQUIRE(modes->name && argv[1]);
	modes->run();
}
