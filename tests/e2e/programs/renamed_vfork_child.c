/* Usage: renamed_vfork_child first|later. In the thread `parent`, a child of vfork renames itself and allocates: before
 * the thread ever has, or after it. Right answer: `kid` leaks 14 bytes, and `parent` 1000000. */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

LEAKS(in_child, 7)
LEAKS(in_parent, 1000000)

OWN_FRAME void run_child(void)
{
	prctl(PR_SET_NAME, "kid");
	in_child();
	in_child();
	_exit(0);
}

static void *in_thread(void *when)
{
	prctl(PR_SET_NAME, "parent");
	if (strcmp(when, "later") == 0)
		free(sink = malloc(1));
	if (vfork() == 0)
		run_child();
	wait(NULL);
	in_parent();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, in_thread, argv[argc - 1]) == 0);
	return pthread_join(thread, NULL);
}
