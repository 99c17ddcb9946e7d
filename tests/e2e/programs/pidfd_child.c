/* Starts itself with pidfd_spawn, which glibc has from 2.39 on, and an empty environment.
 * Right answer: in_child 1 call / 100 leaked. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/wait.h>

#include "sites.h"

LEAKS(in_child, 100)

int main(int argc, char **argv)
{
	if (argc > 1) {
		in_child();
		return 0;
	}
	int (*spawn)(int *, const char *, void *, void *, char **, char **) = dlsym(RTLD_DEFAULT, "pidfd_spawn");
	int fd, status;
	REQUIRE(spawn &&
		spawn(&fd, argv[0], NULL, NULL, (char *[]){ argv[0], "child", NULL }, (char *[]){ NULL }) == 0);
	return wait(&status) < 0 || status;
}
