// build: -fno-builtin -fno-inline -fno-ipa-sra -fno-ipa-cp -fno-partial-inlining
/* An allocator to link into other programs. Its entries call one another, and it never uses a block twice. With
 * -DFROM_LIBC it puts a header before blocks of the next malloc instead. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ARENA_BYTES = 256 << 20, PAGE_BYTES = 4096 };

struct header {
	void *start;
	size_t bytes;
};

#ifdef FROM_LIBC
static void *take(size_t bytes)
{
	static void *(*next_malloc)(size_t);
	if (!next_malloc)
		next_malloc = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
	return next_malloc(bytes);
}

void free(void *block)
{
	static void (*next_free)(void *);
	if (!next_free)
		next_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
	if (block)
		next_free(((struct header *)block)[-1].start);
}
#else
static char arena[ARENA_BYTES];
static _Atomic size_t used_bytes;

static void *take(size_t bytes)
{
	size_t offset = atomic_fetch_add(&used_bytes, bytes);
	return offset + bytes <= ARENA_BYTES ? arena + offset : NULL;
}

void free(void *block)
{
	if (block)
		explicit_bzero(block, ((struct header *)block)[-1].bytes);
}
#endif

void *memalign(size_t alignment, size_t bytes)
{
	alignment = alignment < 16 ? 16 : alignment;
	char *start =
		bytes < ARENA_BYTES && alignment < ARENA_BYTES ? take(bytes + alignment + sizeof(struct header)) : NULL;
	if (!start) {
		errno = ENOMEM;
		return NULL;
	}
	struct header *block = (void *)(((uintptr_t)start + sizeof *block + alignment - 1) & -alignment);
	block[-1] = (struct header){ start, bytes };
	return block;
}

void *malloc(size_t bytes)
{
	return memalign(16, bytes);
}

void *calloc(size_t count, size_t item_bytes)
{
	size_t bytes;
	void *block = malloc(__builtin_mul_overflow(count, item_bytes, &bytes) ? SIZE_MAX : bytes);
	return block ? memset(block, 0, bytes) : NULL;
}

void *realloc(void *old, size_t bytes)
{
	void *block = old && !bytes ? NULL : malloc(bytes);
	size_t old_bytes = old ? ((struct header *)old)[-1].bytes : 0;
	if (block && old)
		memcpy(block, old, old_bytes < bytes ? old_bytes : bytes);
	if (block || !bytes)
		free(old);
	return block;
}

int posix_memalign(void **out, size_t alignment, size_t bytes)
{
	void *block = alignment & (alignment - 1) ? NULL : memalign(alignment, bytes);
	if (block)
		*out = block;
	return block ? 0 : alignment & (alignment - 1) ? EINVAL : ENOMEM;
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
	return memalign(alignment, bytes);
}

void *valloc(size_t bytes)
{
	return memalign(PAGE_BYTES, bytes);
}

void *pvalloc(size_t bytes)
{
	return valloc((bytes + PAGE_BYTES - 1) & -(size_t)PAGE_BYTES);
}
