/* Usage: attach_few_advices kill|trap|pretend [PROGRAM ARGUMENT...]
 * Has a seccomp filter that does this for MADV_POPULATE_READ, as one does that lists the advices of its day. Among its
 * variables are an unreadable page and a pointer to mmap. With a program, it runs that under the filter instead. */
#include "attach_common.h"
#include "call_filter.h"

#include <sys/mman.h>
#include <sys/prctl.h>

enum { POPULATE_READ = 22, LARGEST_PAGE_BYTES = 1 << 16, COUNT = 2 * LARGEST_PAGE_BYTES / sizeof(void *) };

static __typeof__(mmap) *volatile table[COUNT] __attribute__((aligned(LARGEST_PAGE_BYTES)));

KEEP static void map_through_table(void)
{
	sink = table[COUNT - 1](NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void filter_advice(unsigned action)
{
	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ARGUMENT_FILTER(SYS_madvise, 2, POPULATE_READ, action)) ==
		0);
}

int main(int argc, char **argv)
{
	REQUIRE(argc > 1);
	filter_advice(strcmp(argv[1], "kill") == 0   ? SECCOMP_RET_KILL_PROCESS
		      : strcmp(argv[1], "trap") == 0 ? SECCOMP_RET_TRAP
						     : SECCOMP_RET_ERRNO);
	if (argc > 2)
		return execv(argv[2], &argv[2]);
	table[COUNT - 1] = mmap;
	REQUIRE(mprotect((void *)table, getpagesize(), PROT_NONE) == 0);
	say("READY\n");
	wait_for_stop();
	map_through_table();
	return at_stop();
}
