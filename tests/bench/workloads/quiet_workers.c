/* Usage: quiet_workers WORKERS SECONDS. Each worker is a process that allocates a little about twice a second. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile sink;

static void work(int number, int seconds)
{
	usleep(number * 7919 % 500 * 1000);
	for (int request = 0; request < 2 * seconds; request++) {
		for (int i = 0; i < 20; i++) {
			sink = malloc(200000);
			free(sink);
		}
		usleep(500000);
	}
}

int main(int argc, char **argv)
{
	for (int number = 0; argc == 3 && number < atoi(argv[1]); number++) {
		if (fork() == 0) {
			work(number, atoi(argv[2]));
			return 0;
		}
	}
	while (wait(NULL) > 0)
		;
	return argc != 3;
}
