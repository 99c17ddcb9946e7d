/* Usage: meddles_with_fifo write|block. Writes text to every descriptor that it finds above 2, or makes each blocking.
 * Right answer: it gets to its end, and `before` has 1 call. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "sites.h"

LEAKS(before, 100)

OWN_FRAME void after(void)
{
	for (int i = 0; i < 100000; i++)
		free(sink = malloc(10));
}

int main(int argc, char **argv)
{
	static const char text[] = "a line of a log that was meant for some other descriptor, and is long enough\n";
	before();
	for (int fd = 3; fd < 1024; fd++) {
		if (strcmp(argv[argc - 1], "write") == 0)
			(void)!write(fd, text, sizeof text);
		else
			fcntl(fd, F_SETFL, 0);
	}
	after();
	puts("done");
	return 0;
}
