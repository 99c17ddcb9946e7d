/* Beside 500 idle children, one more touches 64 MiB after a smaller block, and is killed soon afterwards. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

enum { CROWD = 500, BYTES = 64 << 20 };

OWN_FRAME void spike(void)
{
	free(sink = malloc(1));
	usleep(300000);
	sink = malloc(1 << 20);
	usleep(140000);
	sink = memset(malloc(BYTES), 1, BYTES);
	usleep(100000);
	raise(SIGKILL);
}

int main(void)
{
	int ends[2];
	REQUIRE(pipe(ends) == 0);
	for (int i = 0; i < CROWD; i++)
		if (fork() == 0)
			_exit(close(ends[1]) || read(ends[0], &(char){ 0 }, 1));
	for (int i = 0; i < 4; i++) {
		if (fork() == 0)
			spike();
		wait(NULL);
	}
	close(ends[1]);
	while (wait(NULL) > 0)
		;
	return 0;
}
