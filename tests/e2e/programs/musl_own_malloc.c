/* With -DOWN_MALLOC, replaces malloc but not aligned_alloc. Prints what the aligned functions give. */
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

void *allocate_pages(size_t bytes) __asm__("pvalloc") __attribute__((weak));

#ifdef OWN_MALLOC
void *malloc(size_t bytes)
{
	static _Alignas(16) char pool[1 << 20];
	static size_t used;
	used += (bytes + 15) / 16 * 16;
	return used <= sizeof pool ? pool + sizeof pool - used : NULL;
}

void free(__attribute__((unused)) void *block)
{
}
#endif

int main(void)
{
	void *volatile blocks[] = { aligned_alloc(64, 64), memalign(64, 1),
				    allocate_pages ? allocate_pages(1) : valloc(1) };
	void *last;
	printf("%d%d%d%d\n", !!blocks[0], !!blocks[1], !!blocks[2], posix_memalign(&last, 64, 1) != ENOMEM);
	return 0;
}
