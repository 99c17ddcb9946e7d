/* Before glibc 2.34, dlopen is in libdl. A program without that still has the entry that libc uses for itself. */
#include "preload/platform/platform.h"

enum { OPENED_AS_BY_DLOPEN = (int)0x80000000 };

LIBC_MAY_LACK(dlopen);
LIBC_MAY_LACK(dlerror);
void *__libc_dlopen_mode(const char *name, int mode) __attribute__((weak));

const struct link_map *libc_open_library(const char *name, const char **problem)
{
	const struct link_map *map = NULL;
	if (dlopen)
		map = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	else if (__libc_dlopen_mode)
		map = __libc_dlopen_mode(name, RTLD_NOW | RTLD_LOCAL | OPENED_AS_BY_DLOPEN);
	if (!map)
		*problem = (dlerror ? dlerror() : NULL) ?: "it is missing, or needs a newer glibc";
	return map;
}
