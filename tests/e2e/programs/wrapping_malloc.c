// build: -shared -fPIC
/* A preload of the user's own, whose calloc goes through malloc. It says how many calls it saw. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static long calls;

void *malloc(size_t size)
{
	static void *(*next)(size_t);
	if (!next)
		next = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
	calls++;
	return next(size);
}

void *calloc(size_t count, size_t item_bytes)
{
	void *(*volatile allocate)(size_t) = malloc;
	size_t size;
	void *block = allocate(__builtin_mul_overflow(count, item_bytes, &size) ? (size_t)-1 : size);
	return block ? memset(block, 0, size) : NULL;
}

__attribute__((destructor)) static void report(void)
{
	dprintf(1, "wrapped %ld calls\n", calls);
}
