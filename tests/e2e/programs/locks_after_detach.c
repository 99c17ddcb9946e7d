/* Allocates after each of two bytes of input. Then it locks all its memory under a limit that leaves half a megabyte
 * less than it has mapped, and prints whether that worked. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sites.h"

int main(void)
{
	setbuf(stdout, NULL);
	puts("READY");
	for (int round = 0; round < 2 && getchar() != EOF; round++) {
		for (int i = 0; i < 1000; i++)
			free(sink = malloc(1));
		puts("ALLOCATED");
	}
	long pages;
	FILE *sizes = fopen("/proc/self/statm", "r");
	REQUIRE(sizes && fscanf(sizes, "%ld", &pages) == 1);
	rlim_t limit = pages * getpagesize() - (512 << 10);
	REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit, limit }) == 0 && setuid(65534) == 0);
	puts(mlockall(MCL_CURRENT) == 0 ? "locked" : "refused");
	return 0;
}
