/* Usage: shuns_preloads empty|unset|clear|child|maps. Restarts itself until it sees no preloaded library, and prints
 * how often that took. Right answer: at_work 1 call / 1000 leaked, except with `maps`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

LEAKS(at_work, 1000)

int main(int argc, char **argv)
{
	const char *mode = argv[1], *list = getenv("LD_PRELOAD");
	int restarts = argc > 2 ? atoi(argv[2]) : 0;
	if (strcmp(mode, "maps") == 0 ? !dlsym(RTLD_DEFAULT, "heaptrack_mark") : !list || !*list) {
		at_work();
		printf("%d\n", restarts);
		return 0;
	}
	REQUIRE(restarts < 50);
	if (strcmp(mode, "empty") == 0)
		setenv("LD_PRELOAD", "", 1);
	else if (strcmp(mode, "clear") == 0)
		clearenv();
	else
		unsetenv("LD_PRELOAD");
	int status;
	if (strcmp(mode, "child") == 0 && fork())
		return wait(&status) < 0 || status;
	char count[16];
	snprintf(count, sizeof count, "%d", restarts + 1);
	return execl(argv[0], argv[0], mode, count, NULL);
}
