/* Prints the nanoseconds of processor time that a free and a malloc take, in the quickest of several rounds. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LIVE = 256, ROUNDS = 40, PAIRS = 100000 };

static void *volatile live[LIVE];

static double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

__attribute__((noinline)) static void replace(int turn)
{
	free(live[turn % LIVE]);
	live[turn % LIVE] = malloc(16 + turn % 64 * 8);
}

int main(void)
{
	double best_ns = 0;
	for (int round = 0; round < ROUNDS; round++) {
		double start_ns = now_ns();
		for (int turn = 0; turn < PAIRS; turn++)
			replace(turn);
		double ns = (now_ns() - start_ns) / PAIRS;
		best_ns = round && best_ns < ns ? best_ns : ns;
	}
	printf("%.1f\n", best_ns);
	return 0;
}
