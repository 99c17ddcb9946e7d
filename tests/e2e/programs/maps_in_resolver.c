/* The loader calls a function's resolver before it gives thread-local variables their first values. Right answer:
 * resolve leaks 1234 bytes and maps 1 MiB. With -DALLOCATES_FIRST the recording has begun by then. */
#include <stdlib.h>
#include <sys/mman.h>

static void *volatile kept;

static int succeed(void)
{
	return 0;
}

static int (*resolve(void))(void)
{
#ifdef ALLOCATES_FIRST
	kept = malloc(1234);
#endif
	kept = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#ifndef ALLOCATES_FIRST
	kept = malloc(1234);
#endif
	return succeed;
}

int chosen(void) __attribute__((ifunc("resolve")));

int main(void)
{
	return chosen();
}
