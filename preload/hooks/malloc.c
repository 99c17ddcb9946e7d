/* The C library's allocator. */
#include "preload/hooks/allocation.h"

// clang-format off
MALLOC_LIKE(EXPORTED_HOOK, HOOK_ANY, WIRE_MALLOC, malloc)
CALLOC_LIKE(EXPORTED_HOOK, HOOK_ANY, WIRE_CALLOC, calloc)
REALLOC_LIKE(EXPORTED_HOOK, HOOK_ANY, realloc)
POSIX_MEMALIGN_LIKE(EXPORTED_HOOK, HOOK_ANY, posix_memalign)
MEMALIGN_LIKE(EXPORTED_HOOK, HOOK_ANY, aligned_alloc)
MEMALIGN_LIKE(EXPORTED_HOOK, HOOK_ANY, memalign)
PAGE_MALLOC_LIKE(EXPORTED_HOOK, HOOK_ANY, valloc)
PAGE_MALLOC_LIKE(EXPORTED_HOOK, HOOK_ANY, pvalloc)
FREE_LIKE(HOOK, HOOK_ANY, free_sized)
FREE_LIKE(HOOK, HOOK_ANY, free_aligned_sized)
/* glibc's own ends in a call of realloc. */
REALLOCARRAY_LIKE(HOOK, HOOK_ALLOCATOR, reallocarray)

EXPORTED_HOOK(HOOK_ANY, void, free, void *block)
// clang-format on
{
	RELEASE(block, REAL(free)(block));
}
