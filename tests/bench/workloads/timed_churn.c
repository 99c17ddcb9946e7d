/* Prints READY, and waits for the file `stop`. Then it prints how many ns an allocation and its free take, by the
 * fastest tenth of many short batches, and OK. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { KEPT = 1024, DEPTH = 10, BATCHES = 1000, BATCH_CALLS = 10000 };

static void *volatile kept[KEPT], *volatile sink;
static double batch_ns[BATCHES];

static double now_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

__attribute__((noinline)) static void descend(int left)
{
	if (left > 0)
		descend(left - 1);
	for (int batch = 0; !left && batch < BATCHES; batch++) {
		double start_ns = now_ns();
		for (size_t i = 0; i < BATCH_CALLS; i++) {
			free(kept[i % KEPT]);
			kept[i % KEPT] = malloc(16 + i % 8 * 16);
		}
		batch_ns[batch] = now_ns() - start_ns;
	}
	sink = NULL;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

int main(void)
{
	puts("READY");
	fflush(stdout);
	while (access("stop", F_OK) != 0)
		usleep(1000);
	descend(DEPTH);
	qsort(batch_ns, BATCHES, sizeof *batch_ns, compare);
	printf("%.1f\nOK\n", batch_ns[BATCHES / 10] / BATCH_CALLS);
	return 0;
}
