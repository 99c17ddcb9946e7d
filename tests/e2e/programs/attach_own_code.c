/* Has a use of its own for the pages of its code. Usage: MODE */
#include "attach_common.h"

#include <pthread.h>
#include <sys/mman.h>

enum { SPARE_BYTES = 4 << 20 };

extern char __executable_start[], etext[];
/* Its own section puts it after the allocator, in the same mapping. */
extern char spare_code[SPARE_BYTES];
__asm__(".pushsection spare_text, \"ax\"; spare_code: .zero 4 << 20; .popsection");

static void allocate_until_stop(void)
{
	say("READY\n");
	for (; !told_to_stop(); usleep(5000))
		free(sink = malloc(100));
}

static void *open_pages(void *argument)
{
	size_t page_bytes = getpagesize();
	char *end = (char *)((size_t)(spare_code + SPARE_BYTES) & -page_bytes), *start = end;
	while (start - page_bytes >= spare_code && !told_to_stop()) {
		start -= page_bytes;
		REQUIRE(mprotect(start, page_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
		usleep(100);
	}
	wait_for_stop();
	for (volatile char *page = start; page < end; page += page_bytes)
		*page = 1;
	return argument;
}

/* A thread makes one page after another writable, as a live patcher does, and writes to them at the end. */
static void patches(void)
{
	pthread_t thread;
	REQUIRE(pthread_create(&thread, NULL, open_pages, NULL) == 0);
	allocate_until_stop();
	REQUIRE(pthread_join(thread, NULL) == 0);
}

static void locks(void)
{
	REQUIRE(mlock(__executable_start, etext - __executable_start) == 0);
	allocate_until_stop();
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	run_mode((const struct mode[]){ { "patches", patches }, { "locks", locks }, { 0 } }, argv);
	return at_stop();
}
