/* Allocates in one thread until the stop file appears, then prints the longest time between two rounds. */
#include "attach_common.h"

#include <time.h>

static double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(void)
{
	double longest_ms = 0;
	say("READY\n");
	while (true) {
		double start_ms = now_ms();
		if (told_to_stop())
			break;
		sink = malloc(100);
		free(sink);
		usleep(100);
		double took_ms = now_ms() - start_ms;
		longest_ms = took_ms > longest_ms ? took_ms : longest_ms;
	}
	dprintf(STDOUT_FILENO, "%f\n", longest_ms);
	return at_stop();
}
