/* Makes the environment of a program that is about to be run, so that it joins the recording or is left out of it.
 *
 * Where a process has taken the library out of LD_PRELOAD, we put it back. But some programs restart themselves until
 * they are rid of that variable. So when it was taken out on purpose, or for the second time, the new program's library
 * takes itself out again before the program can look. HEAPTRACK_RESTORED tells it to, and counts the restarts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum environment_state {
	ENVIRONMENT_PLAIN, /* It lacks some of what a program needs to join the recording. */
	ENVIRONMENT_READY,
	ENVIRONMENT_FOREIGN, /* It is for another heaptrack, which this process is running. */
};

/* Which build of the library the new program gets. */
enum environment_build {
	BUILD_FOR_GLIBC,
	BUILD_FOR_MUSL,
	/* For a program whose loader is in doubt, or a static one, which may run anything. Under musl the build for
	 * glibc would stand idle before the allocator, so it is named by a path in which only glibc's loader finds it.
	 */
	BUILD_ONLY_FOR_GLIBC,
};

enum environment_state environment_inspect(char *const *environment, enum environment_build build);

/* Call once, from the constructor. */
void environment_hide_library(void);

/* Likewise, with what glibc passes to it. Go runs other programs by raw system calls, so no hook can choose their
 * build. They all get BUILD_ONLY_FOR_GLIBC. */
void environment_prepare_for_go(int argument_count, char **arguments);

/* Whether this process has restarted so often without the library that it must be seeing it by some other means. */
bool environment_restarts_in_vain(void);

/* The room, in bytes, that a changed copy needs. */
size_t environment_room(char *const *environment);

enum environment_use { ENVIRONMENT_UNRECORDED, ENVIRONMENT_FOR_CHILD, ENVIRONMENT_FOR_SUCCESSOR };

/* Copies the environment, with the library and the session added or taken out. Other preloads are kept. */
void environment_copy(char *const *environment, enum environment_use use, enum environment_build build, char **room);

/* The room, in bytes, for a shell command that runs the shell again with the variables set. */
size_t environment_command_room(const char *command);

/* Fails if the variables cannot be quoted. */
bool environment_prefix_command(const char *command, enum environment_build build, char *room);
