/* Reads the command line of a loader, run as in `ld.so --library-path lib ./program`. Safe inside the program. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool loader_is_musls(const char *path)
{
	const char *slash = strrchr(path, '/');
	return strncmp(slash ? slash + 1 : path, "ld-musl", strlen("ld-musl")) == 0;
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
