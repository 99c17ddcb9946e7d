/* Usage: attach_stored_pointer STOP_FILE [stored]. Prints READY and waits for the file. With a second argument, it
 * keeps a pointer to free on its heap. */
#include <unistd.h>

#include "sites.h"

int main(int argc, char **argv)
{
	void (*volatile * release)(void *) = calloc(1, sizeof *release);
	if (argc > 2)
		*release = free;
	setlinebuf(stdout);
	puts("READY");
	while (access(argv[1], F_OK) != 0)
		usleep(10000);
	return 0;
}
