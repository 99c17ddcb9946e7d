/* Usage: locks_memory [large]. Locks all its memory under the usual limit of 8 MiB, which it fits unless it is large.
 * Prints whether that worked. Right answer: before 1 call / 100 leaked, after 1 / 200. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sites.h"

LEAKS(before, 100)
LEAKS(after, 200)

int main(int argc, char **argv)
{
	(void)argv;
	before();
	if (argc > 1)
		REQUIRE(mmap(NULL, 64 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 << 20, 8 << 20 }) == 0);
	REQUIRE(geteuid() != 0 || setuid(65534) == 0);
	puts(mlockall(MCL_CURRENT) == 0 ? "locked" : "refused");
	after();
	return 0;
}
