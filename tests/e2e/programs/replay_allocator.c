// build: -shared -fPIC -fno-builtin
/* An allocator that never reuses memory. With SLOW in the environment each free takes a while, with CRASH the first
 * one aborts. Built with -DPASS_ON, it leaves the work to glibc. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef PASS_ON
void *__libc_malloc(size_t size);
#else
static char heap[1 << 30];
static _Atomic size_t used;
#endif

static void *take(size_t size, size_t alignment)
{
	size_t room = size + alignment + sizeof size;
#ifdef PASS_ON
	char *start = __libc_malloc(room);
#else
	size_t offset = atomic_fetch_add(&used, room);
	if (offset + room > sizeof heap)
		return NULL;
	char *start = heap + offset;
#endif
	size_t *block = (size_t *)(((uintptr_t)start + sizeof size + alignment - 1) & -alignment);
	block[-1] = size;
	return block;
}

void *malloc(size_t size)
{
	return take(size, 16);
}

void *calloc(size_t count, size_t size)
{
	return memset(take(count * size, 16), 0, count * size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
	*block = take(size, alignment);
	return 0;
}

void *realloc(void *old, size_t size)
{
	size_t old_size = old ? ((size_t *)old)[-1] : 0;
	void *block = take(size, 16);
	return old ? memcpy(block, old, old_size < size ? old_size : size) : block;
}

void free(void *block)
{
	if (block && getenv("CRASH"))
		abort();
	for (volatile int left = getenv("SLOW") ? 200000 : 0; left > 0; left--)
		;
}
