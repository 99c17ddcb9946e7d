/* Tells from a program's file whether our library can be loaded into it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "common/base/error.h"

enum program_type {
	PROGRAM_UNKNOWN, /* Unreadable, or neither ELF nor a script: only trying will tell. */
	PROGRAM_DYNAMIC, /* Dynamically linked with glibc, for our machine. */
	PROGRAM_STATIC,
	PROGRAM_MUSL, /* Dynamically linked with musl, for our machine. */
	PROGRAM_OLD_GLIBC,
	PROGRAM_32_BIT,
	PROGRAM_OTHER_MACHINE,
};

/* What starting the program would gain for the calling user. The loader then ignores LD_PRELOAD. */
enum program_privilege { PRIVILEGE_NONE, PRIVILEGE_SETUID, PRIVILEGE_SETGID, PRIVILEGE_CAPABILITIES };

struct program {
	char path[PATH_MAX]; /* The file that was judged: for a script, its interpreter. */
	enum program_type type;
	enum program_privilege privilege;
	bool is_loader; /* It is ld.so, run as a program. */
};

/* Follows #! lines, as the kernel does. */
void program_inspect(const char *path, struct program *program);

/* Where `path` is the loader, this judges the program that the command gives to it. Returns the word of the command
 * that names what was judged. */
const char *program_inspect_command(const char *path, char *const *command, struct program *program);

/* Each of these is false with the cause and a remedy. They speak of the program as `name`. */
bool program_can_load_library(const struct program *program, const char *name, struct error *err);
bool program_can_load_musl_library(const char *name, struct error *err);
bool program_honours_preload(const struct program *program, const char *name, struct error *err);
