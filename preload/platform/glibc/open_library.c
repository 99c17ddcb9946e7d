/* Before glibc 2.34, dlopen is in libdl. A program without that still has the entry that libc uses for itself. */
#include <string.h>

#include "preload/platform/platform.h"

enum { OPENED_AS_BY_DLOPEN = (int)0x80000000 };

LIBC_MAY_LACK(dlopen);
LIBC_MAY_LACK(dlerror);
void *__libc_dlopen_mode(const char *name, int mode) __attribute__((weak));

static const struct link_map *open_by_name(const char *name)
{
	/* The loader goes by its caller to tell what $ORIGIN is, so this must be no tail call. */
	const struct link_map *volatile map = NULL;
	if (dlopen)
		map = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	else if (__libc_dlopen_mode)
		map = __libc_dlopen_mode(name, RTLD_NOW | RTLD_LOCAL | OPENED_AS_BY_DLOPEN);
	return map;
}

/* The system's copy comes first, since the program may want that one later. The tarball has one beside us. If neither
 * loads, it is the former's error that helps. */
const struct link_map *libc_open_library(const char *name, const char **problem)
{
	char beside_us[64] = "$ORIGIN/lib/";
	strncat(beside_us, name, sizeof beside_us - strlen(beside_us) - 1);
	const struct link_map *map = open_by_name(name) ?: open_by_name(beside_us) ?: open_by_name(name);
	if (!map)
		*problem = (dlerror ? dlerror() : NULL) ?: "it is missing, or needs a newer glibc";
	return map;
}
