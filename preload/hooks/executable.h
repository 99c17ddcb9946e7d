/* Looks at a program before it is run. A loader that cannot use our library would complain, or give up. */
#pragma once

#include <stdbool.h>

enum executable_type {
	EXECUTABLE_ABSENT,
	EXECUTABLE_UNKNOWN,
	EXECUTABLE_LOADS_US,
	EXECUTABLE_OTHER_LIBC, /* It needs the library's other build: that for musl or that for glibc. */
	EXECUTABLE_STATIC,
	EXECUTABLE_LOADER,  /* ld.so itself. executable_inspect() judges the program that it is given instead. */
	EXECUTABLE_FOREIGN, /* For another processor, or 32-bit. */
	EXECUTABLE_OLD_GLIBC,
};

/* An empty path stands for `folder_fd` itself. With `search`, a bare name is looked up in PATH. */
enum executable_type executable_inspect(int folder_fd, const char *path, bool search, char *const *arguments);
