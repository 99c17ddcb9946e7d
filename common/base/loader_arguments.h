/* Reads the command line of a loader, run as in `ld.so --library-path lib ./program`. Safe inside the program. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool loader_name_starts_with(const char *path, const char *start)
{
	const char *slash = strrchr(path, '/');
	return strncmp(slash ? slash + 1 : path, start, strlen(start)) == 0;
}

/* Also takes where a link leads: Alpine's libc6-compat gives musl the name of glibc's loader. */
static inline bool loader_is_musls(const char *path)
{
	return loader_name_starts_with(path, "ld-musl") || loader_name_starts_with(path, "libc.musl");
}

static inline bool loader_is_named_as_glibcs(const char *path)
{
	return loader_name_starts_with(path, "ld-linux") || loader_name_starts_with(path, "ld-2.") ||
	       loader_name_starts_with(path, "ld.so");
}

/* glibc before 2.17 would reject our library, and the program would not start. Its loader is a link to a file that
 * has the version in its name; this takes where the link leads. */
static inline bool loader_is_too_old(const char *target)
{
	enum { OLDEST_MINOR = 17 };
	const char *slash = strrchr(target, '/'), *name = slash ? slash + 1 : target;
	if (strncmp(name, "ld-2.", strlen("ld-2.")) != 0)
		return false;
	unsigned minor = 0;
	for (name += strlen("ld-2."); *name >= '0' && *name <= '9'; name++)
		minor = 10 * minor + (unsigned)(*name - '0');
	return minor < OLDEST_MINOR;
}

/* Returns the word that names the program to run, or NULL. */
static inline const char *loader_find_program(char *const *command)
{
	static const char options_with_values[] =
		"--library-path --preload --audit --argv0 --inhibit-rpath --glibc-hwcaps-prepend --glibc-hwcaps-mask ";
	if (!command || !*command)
		return NULL;
	while (*++command && strncmp(*command, "--", 2) == 0) {
		const char *known = strstr(options_with_values, *command);
		command += known && known[strlen(*command)] == ' ' && command[1];
	}
	return *command;
}
