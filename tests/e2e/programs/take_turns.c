/* Usage: take_turns ROUNDS CHILDREN [PARENT_BYTES]. In each round, that many children hold 10 MB each in hold(), all at
 * the same time, and exit without freeing it. The next round starts only when they have ended. They wait for the end of
 * the input first. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HELD_BYTES = 10 * 1000 * 1000, START_US = 20 * 1000 };

static void *volatile sink;

__attribute__((noipa)) static void hold(void)
{
	sink = malloc(HELD_BYTES);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	if (argc > 3)
		sink = malloc(strtoul(argv[3], NULL, 10));
	long rounds = strtol(argv[1], NULL, 10), children = strtol(argv[2], NULL, 10);
	usleep(START_US);
	for (long round = 0; round < rounds; round++) {
		int ready[2], release[2];
		char byte = 0;
		if (pipe(ready) != 0 || pipe(release) != 0)
			return 1;
		for (long child = 0; child < children; child++) {
			if (fork() != 0)
				continue;
			hold();
			close(release[1]);
			_exit(write(ready[1], &byte, 1) != 1 || read(release[0], &byte, 1) != 0);
		}
		for (long child = 0; child < children; child++)
			if (read(ready[0], &byte, 1) != 1)
				return 1;
		while (read(STDIN_FILENO, &byte, 1) > 0)
			;
		for (int end = 0; end < 2; end++) {
			close(ready[end]);
			close(release[end]);
		}
		while (wait(NULL) > 0)
			;
	}
	return 0;
}
