// build: -shared -fPIC
/* A preload of the user's own that, like fakechroot, changes which program execvp runs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

int execvp(const char *file, char *const argv[])
{
	int (*next)(const char *, char *const *) = (int (*)(const char *, char *const *))dlsym(RTLD_NEXT, "execvp");
	return next(strcmp(file, "false") == 0 ? "true" : file, argv);
}
