/* Waits below a page of its own frames that it has protected, as a garbage collector's stack barrier does. */
#include "attach_common.h"

#include <stdint.h>
#include <sys/mman.h>

enum { LARGEST_PAGE_BYTES = 1 << 16, PATTERN = 0x5a };

int main(void)
{
	char frames[3 * LARGEST_PAGE_BYTES];
	memset(frames, PATTERN, sizeof frames);
	void *page = (void *)((uintptr_t)(frames + sizeof frames / 2) & -(uintptr_t)getpagesize());
	REQUIRE(mprotect(page, getpagesize(), PROT_NONE) == 0);
	say("READY\n");
	wait_for_stop();
	REQUIRE(mprotect(page, getpagesize(), PROT_READ | PROT_WRITE) == 0);
	for (size_t i = 0; i < sizeof frames; i++)
		REQUIRE(frames[i] == PATTERN);
	return at_stop();
}
