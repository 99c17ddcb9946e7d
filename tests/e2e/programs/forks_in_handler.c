/* A signal handler forks, mostly in the middle of a hook, and the child returns from the handler.
 * Right answer: every child ends well; in_child 30 calls / 9000 leaked among them, and none in the parent. */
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

int main(void)
{
	signal(SIGALRM, on_alarm);
	for (int i = 0; i < CHILDREN; i++) {
		ualarm(1000, 0);
		while (forks == i)
			free(sink = malloc(8));
		if (is_child) {
			in_child();
			return 0;
		}
		int status;
		REQUIRE(wait(&status) > 0 && status == 0);
	}
	return 0;
}
