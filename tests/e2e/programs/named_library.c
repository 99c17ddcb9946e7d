// build: -shared -fPIC
// One allocation of 4321 bytes, two inlined calls deep. Tests find the lines by their comments.
#include <stdlib.h>

#ifndef OUTER
#define OUTER outer
#endif

void *volatile kept;

static inline __attribute__((always_inline)) void inner(size_t bytes)
{
	kept = malloc(bytes); // in inner
	kept = NULL;
}

static inline __attribute__((always_inline)) void middle(size_t bytes)
{
	inner(bytes + 1); // in middle
}

static __attribute__((noinline)) void OUTER(size_t bytes)
{
	middle(bytes + 20); // in outer
}

int entry(size_t bytes)
{
	OUTER(bytes);
	return kept != NULL;
}

#ifdef ALLOCATE_WHEN_LOADED
__attribute__((constructor)) static void loaded(void)
{
	kept = malloc(1);
}
#endif
