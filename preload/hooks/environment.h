/* Makes the environment of a program about to be run, in room on the caller's stack: it may be a child of vfork. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `environment` may be NULL. */
const char *environment_get(char *const *environment, const char *name);

enum environment_state {
	ENVIRONMENT_PLAIN, /* It lacks some of what a program needs to join the recording. */
	ENVIRONMENT_READY,
	ENVIRONMENT_FOREIGN, /* It is for another heaptrack, which this process is running. */
};

enum environment_state environment_inspect(char *const *environment);

/* The room that a changed copy needs, in pointers. */
size_t environment_room(char *const *environment);

/* Copies the environment, with the library and the session added or taken out. Other preloads are kept. */
void environment_copy(char *const *environment, bool recorded, char **room);

/* The room, in bytes, for a shell command with the variables set in front of it. */
size_t environment_command_room(const char *command);

/* Fails if the variables cannot be quoted. */
bool environment_prefix_command(const char *command, char *room);
