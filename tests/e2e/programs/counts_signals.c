/* Prints READY, and then the number of each SIGUSR1 that it gets, until SIGTERM ends it with status 9. */
#include <signal.h>
#include <stdio.h>

int main(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGTERM);
	sigprocmask(SIG_BLOCK, &set, NULL);
	setlinebuf(stdout);
	puts("READY");
	for (int number, count = 1; sigwait(&set, &number) == 0 && number == SIGUSR1; count++)
		printf("%d\n", count);
	return 9;
}
