/* A signal handler forks, mostly in the middle of a hook, and the child returns from the handler. An
 * ordinary fork follows. With an argument, there are too many stacks for the library's cache.
 * Right answer: every child ends well; in_child 31 calls / 9300 leaked among them, and none in the parent. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { CHILDREN = 30 };

LEAKS(in_child, 300)

static volatile sig_atomic_t forks, is_child;

static void on_alarm(int number)
{
	(void)number;
	is_child = fork() == 0;
	forks++;
}

OWN_FRAME void allocate_along(unsigned path)
{
	if (path <= 1) {
		free(sink = malloc(8));
	} else if (path % 2) {
		allocate_along(path / 2);
	} else {
		allocate_along(path / 2);
		sink = NULL; /* This keeps the two calls apart. */
	}
}

int main(int argc, char **argv)
{
	(void)argv;
	unsigned path = 1 << 20, step = argc > 1;
	for (int i = 0; i < 20000; i++)
		allocate_along(path += step);
	signal(SIGALRM, on_alarm);
	for (int i = 0; i <= CHILDREN; i++) {
		if (i < CHILDREN)
			ualarm(1000, 0);
		else
			on_alarm(0);
		while (forks == i)
			allocate_along(path += step);
		if (is_child) {
			in_child();
			return 0;
		}
		int status;
		REQUIRE(wait(&status) > 0 && status == 0);
	}
	return 0;
}
