/* Its calloc, with wrapping_malloc.c, goes through malloc and then memset. A handler allocates at that memset. */
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>

#include "sites.h"

enum { BLOCK_BYTES = 8 * LARGEST_PAGE_BYTES };

static void *page;

LEAKS(in_handler, 77)

static void on_fault(__attribute__((unused)) int number)
{
	in_handler();
	mprotect(page, LARGEST_PAGE_BYTES, PROT_READ | PROT_WRITE);
}

OWN_FRAME void interrupted(void)
{
	sink = calloc(1, BLOCK_BYTES);
}

int main(void)
{
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_fault }, NULL);
	/* The block that is freed here comes back next. */
	REQUIRE(mallopt(M_MMAP_MAX, 0) && mallopt(M_TRIM_THRESHOLD, -1));
	char *block = sink = malloc(BLOCK_BYTES);
	page = (void *)(((size_t)block + BLOCK_BYTES / 2) & -(size_t)LARGEST_PAGE_BYTES);
	free(block);
	REQUIRE(mprotect(page, LARGEST_PAGE_BYTES, PROT_READ) == 0);
	interrupted();
	return 0;
}
