/* Usage: locks_memory [MAPPED_KB [CALLS [in-child]]]. Locks all its memory under the usual limit of 8 MiB, after
 * mapping so much more and allocating so often. Prints whether that worked. Right answer: before 1 call / 100 leaked,
 * after 1 / 200. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sites.h"

LEAKS(before, 100)
LEAKS(after, 200)

int main(int argc, char **argv)
{
	before();
	if (argc > 1)
		REQUIRE(mmap(NULL, atol(argv[1]) << 10, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	for (long calls = argc > 2 ? atol(argv[2]) : 0; calls > 0; calls--) {
		void *volatile block = malloc(1);
		free(block);
	}
	if (argc > 3 && fork() > 0)
		return wait(NULL) < 0;
	REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 << 20, 8 << 20 }) == 0);
	REQUIRE(geteuid() != 0 || setuid(65534) == 0);
	puts(mlockall(MCL_CURRENT) == 0 ? "locked" : "refused");
	after();
	return 0;
}
