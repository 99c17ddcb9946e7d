/* Has 32 MiB of variables, with an unreadable page among them and a pointer to mmap on either side of that. It catches
 * the signals that would let heaptrack leave its thread unwatched, as LibreOffice and Go do. */
#include "attach_common.h"

#include <signal.h>
#include <sys/mman.h>

enum { LARGEST_PAGE_BYTES = 1 << 16, COUNT = (32 << 20) / sizeof(void *), GUARD_AT = COUNT / 2 + (1 << 13) };

static __typeof__(mmap) *volatile table[COUNT] __attribute__((aligned(LARGEST_PAGE_BYTES))) = { (void *)1 };

static void do_nothing(int number)
{
	(void)number;
}

KEEP static void map_through(size_t index)
{
	sink = table[index](NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(void)
{
	size_t places[] = { GUARD_AT - 1, GUARD_AT + getpagesize() / sizeof *table, COUNT - 1 };
	for (int i = 0; i < 3; i++)
		table[places[i]] = mmap;
	REQUIRE(mprotect((void *)&table[GUARD_AT], getpagesize(), PROT_NONE) == 0);
	signal(SIGURG, do_nothing);
	signal(SIGWINCH, do_nothing);
	say("READY\n");
	wait_for_stop();
	for (int i = 0; i < 3; i++)
		map_through(places[i]);
	return at_stop();
}
