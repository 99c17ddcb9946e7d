/* The entries that jemalloc, tcmalloc and mimalloc have beyond the standard ones. An entry that is another's alias
 * needs a hook all the same, for its own symbol to be redirected. */
#include <string.h>

#include "preload/hooks/allocation.h"

/* Up to five arguments, of which `size` and `alignment` are expressions in a, b, c, d and e. */
#define ARGUMENTS size_t a, size_t b, size_t c, size_t d, size_t e

#define ALLOCATES(name, op, size, alignment) \
	HOOK(HOOK_ALLOCATOR, void *, name, ARGUMENTS) \
	{ \
		ALLOCATE(op, alignment, size, REAL(name)(a, b, c, d, e)); \
	}

#define RESIZES(name, old, size, released_on_null) \
	HOOK(HOOK_ALLOCATOR, void *, name, ARGUMENTS, size_t f) \
	{ \
		REALLOCATE(name, (void *)(old), size, released_on_null, REAL(name)(a, b, c, d, e, f)); \
	}

#define FREES(name) FREE_LIKE(HOOK, HOOK_ALLOCATOR, name)

#define JEMALLOC_ALIGNMENT(flags) ((size_t)1 << ((flags)&63))

#define TCMALLOC_OPERATORS(new, delete) \
	ALLOCATES(new, WIRE_NEW, a, 0) \
	ALLOCATES(new##_nothrow, WIRE_NEW, a, 0) \
	ALLOCATES(new##_aligned, WIRE_NEW, a, b) \
	ALLOCATES(new##_aligned_nothrow, WIRE_NEW, a, b) \
	FREES(delete) \
	FREES(delete##_sized) \
	FREES(delete##_nothrow) \
	FREES(delete##_aligned) \
	FREES(delete##_sized_aligned) \
	FREES(delete##_aligned_nothrow)

/* The entries that both tcmalloc and mimalloc have under a prefix. */
#define PREFIXED_ENTRIES(prefix) \
	MALLOC_LIKE(HOOK, HOOK_ALLOCATOR, WIRE_MALLOC, prefix##malloc) \
	COMMON_ENTRIES(HOOK, HOOK_ALLOCATOR, prefix) \
	FREES(prefix##free) \
	FREES(prefix##cfree)

/* mimalloc has these on the default heap, and with a heap as the first argument. */
#define MIMALLOC_FAMILY(prefix, first, second, third) \
	ALLOCATES(prefix##zalloc, WIRE_CALLOC, first, 0) \
	ALLOCATES(prefix##malloc_small, WIRE_MALLOC, first, 0) \
	ALLOCATES(prefix##mallocn, WIRE_MALLOC, array_bytes(first, second), 0) \
	RESIZES(prefix##reallocn, first, array_bytes(second, third), false) \
	RESIZES(prefix##reallocf, first, second, true) \
	RESIZES(prefix##rezalloc, first, second, false) \
	RESIZES(prefix##recalloc, first, array_bytes(second, third), false) \
	MIMALLOC_ALIGNED(prefix, _aligned, first, second, third) \
	MIMALLOC_ALIGNED(prefix, _aligned_at, first, second, third) \
	ALLOCATES(prefix##strdup, WIRE_MALLOC, copy_bytes(first, SIZE_MAX), 0) \
	ALLOCATES(prefix##strndup, WIRE_MALLOC, copy_bytes(first, second), 0)

#define MIMALLOC_ALIGNED(prefix, suffix, first, second, third) \
	ALLOCATES(prefix##malloc##suffix, WIRE_ALIGNED, first, second) \
	ALLOCATES(prefix##zalloc##suffix, WIRE_ALIGNED, first, second) \
	ALLOCATES(prefix##calloc##suffix, WIRE_ALIGNED, array_bytes(first, second), third) \
	RESIZES(prefix##realloc##suffix, first, second, false) \
	RESIZES(prefix##rezalloc##suffix, first, second, false) \
	RESIZES(prefix##recalloc##suffix, first, array_bytes(second, third), false)

static size_t copy_bytes(size_t text, size_t longest)
{
	return text ? strnlen((const char *)text, MIN(longest, PTRDIFF_MAX)) + 1 : 0;
}

/* Resizes in place, and gives the block's real size whether or not that worked. */
HOOK(HOOK_ALLOCATOR, size_t, xallocx, void *block, size_t size, size_t extra, int flags)
{
	size_t granted = REAL(xallocx)(block, size, extra, flags);
	if (granted >= size)
		resize_finish(resize_begin(&entry_xallocx, block, size, CALL_FRAME), block, size, true, CALL_FRAME);
	return granted;
}

HOOK(HOOK_ALLOCATOR, void, mi_heap_destroy, void *heap)
{
	recorder_note_text(WIRE_TEXT_MISSING, "mi_heap_destroy freed blocks unseen; they still count as live");
	REAL(mi_heap_destroy)(heap);
}

// clang-format off
ALLOCATES(mallocx, b & 63 ? WIRE_ALIGNED : WIRE_MALLOC, a, JEMALLOC_ALIGNMENT(b))
RESIZES(rallocx, a, b, false)
FREES(dallocx)
FREES(sdallocx)

PREFIXED_ENTRIES(tc_)
ALLOCATES(tc_malloc_skip_new_handler, WIRE_MALLOC, a, 0)
FREES(tc_free_sized)
TCMALLOC_OPERATORS(tc_new, tc_delete)
TCMALLOC_OPERATORS(tc_newarray, tc_deletearray)

PREFIXED_ENTRIES(mi_)
MIMALLOC_FAMILY(mi_, a, b, c)
MIMALLOC_FAMILY(mi_heap_, b, c, d)
MEMALIGN_LIKE(HOOK, HOOK_ALLOCATOR, mi_aligned_alloc)
REALLOCARRAY_LIKE(HOOK, HOOK_ALLOCATOR, mi_reallocarray)
ALLOCATES(mi_zalloc_small, WIRE_CALLOC, a, 0)
ALLOCATES(mi_heap_malloc, WIRE_MALLOC, b, 0)
ALLOCATES(mi_heap_calloc, WIRE_CALLOC, array_bytes(b, c), 0)
RESIZES(mi_heap_realloc, b, c, false)
ALLOCATES(mi_new, WIRE_NEW, a, 0)
ALLOCATES(mi_new_nothrow, WIRE_NEW, a, 0)
ALLOCATES(mi_new_n, WIRE_NEW, array_bytes(a, b), 0)
ALLOCATES(mi_new_aligned, WIRE_NEW, a, b)
ALLOCATES(mi_new_aligned_nothrow, WIRE_NEW, a, b)
RESIZES(mi_new_realloc, a, b, false)
RESIZES(mi_new_reallocn, a, array_bytes(b, c), false)
FREES(mi_free_size)
FREES(mi_free_aligned)
FREES(mi_free_size_aligned)

ALLOCATES(strdup, WIRE_MALLOC, copy_bytes(a, SIZE_MAX), 0)
ALLOCATES(strndup, WIRE_MALLOC, copy_bytes(a, b), 0)
RESIZES(reallocf, a, b, true)
FREES(cfree)
