/* The entries of the allocators that heaptrack knows: the functions that allocate or free. Each list calls
 * X(name, shape), where the shape initialises a struct entry_shape. Of several names for one function, the first
 * counts. */
#pragma once

#include "common/protocol/entry_plan.h"
#include "common/protocol/wire.h"

// clang-format off
#define ALLOCATES(op_, ...) { .action = ENTRY_ALLOCATES, .op = WIRE_##op_, __VA_ARGS__ }
#define RESIZES(block_, ...) { .action = ENTRY_RESIZES, .op = WIRE_REALLOC, .block = (block_), __VA_ARGS__ }
#define FREES { .action = ENTRY_FREES, .block = 1 }
#define FREES_ANY_POINTER { .action = ENTRY_FREES, .block = 1, .flags = ENTRY_TAKES_ANY_POINTER }

#define MALLOC_SHAPE ALLOCATES(MALLOC, .size = 1, .flags = ENTRY_UNWRITTEN)
#define CALLOC_SHAPE ALLOCATES(CALLOC, .count = 1, .size = 2)
#define REALLOC_SHAPE RESIZES(1, .size = 2, .flags = ENTRY_FREES_IF_EMPTY)
#define REALLOCARRAY_SHAPE RESIZES(1, .count = 2, .size = 3, .flags = ENTRY_FREES_IF_EMPTY)
#define MEMALIGN_SHAPE ALLOCATES(ALIGNED, .alignment = 1, .size = 2, .flags = ENTRY_UNWRITTEN)
#define POSIX_MEMALIGN_SHAPE \
	ALLOCATES(ALIGNED, .block = 1, .alignment = 2, .size = 3, .flags = ENTRY_UNWRITTEN | ENTRY_INDIRECT)
#define VALLOC_SHAPE ALLOCATES(ALIGNED, .size = 1, .flags = ENTRY_PAGE_ALIGNED)
#define NEW_SHAPE ALLOCATES(NEW, .size = 1, .flags = ENTRY_UNWRITTEN)
#define ALIGNED_NEW_SHAPE ALLOCATES(NEW, .size = 1, .alignment = 2, .flags = ENTRY_UNWRITTEN)
#define STRDUP_SHAPE ALLOCATES(MALLOC, .flags = ENTRY_COPIES_TEXT)

/* What glibc has, and tcmalloc and mimalloc under a prefix too. */
#define CLASSIC_ENTRIES(X, prefix) \
	X(prefix##malloc, MALLOC_SHAPE) \
	X(prefix##free, FREES) \
	X(prefix##calloc, CALLOC_SHAPE) \
	X(prefix##realloc, REALLOC_SHAPE) \
	X(prefix##memalign, MEMALIGN_SHAPE) \
	X(prefix##valloc, VALLOC_SHAPE) \
	X(prefix##pvalloc, VALLOC_SHAPE)

#define STANDARD_ENTRIES(X) \
	CLASSIC_ENTRIES(X, ) \
	X(posix_memalign, POSIX_MEMALIGN_SHAPE) \
	X(aligned_alloc, MEMALIGN_SHAPE) \
	X(free_sized, FREES) \
	X(free_aligned_sized, FREES)

/* Names from one C library or another. In glibc they are aliases, or end in a standard entry. */
#define NONSTANDARD_ENTRIES(X) \
	CLASSIC_ENTRIES(X, __libc_) \
	X(__posix_memalign, POSIX_MEMALIGN_SHAPE) \
	X(__aligned_alloc, MEMALIGN_SHAPE) \
	X(_aligned_malloc, MEMALIGN_SHAPE) \
	X(reallocarray, REALLOCARRAY_SHAPE) \
	X(reallocarr, RESIZES(1, .count = 2, .size = 3, .flags = ENTRY_INDIRECT)) \
	X(reallocf, RESIZES(1, .size = 2, .flags = ENTRY_FREES_ON_FAILURE)) \
	X(strdup, STRDUP_SHAPE) \
	X(strndup, STRDUP_SHAPE) \
	X(vfree, FREES) \
	X(cfree, FREES_ANY_POINTER) \
	X(__libc_cfree, FREES_ANY_POINTER)

#define OPERATOR_FORMS(X, new, delete) \
	X(new, NEW_SHAPE) \
	X(new##RKSt9nothrow_t, NEW_SHAPE) \
	X(new##St11align_val_t, ALIGNED_NEW_SHAPE) \
	X(new##St11align_val_tRKSt9nothrow_t, ALIGNED_NEW_SHAPE) \
	X(delete, FREES) \
	X(delete##m, FREES) \
	X(delete##RKSt9nothrow_t, FREES) \
	X(delete##St11align_val_t, FREES) \
	X(delete##mSt11align_val_t, FREES) \
	X(delete##St11align_val_tRKSt9nothrow_t, FREES)

#define OPERATOR_ENTRIES(X) OPERATOR_FORMS(X, _Znwm, _ZdlPv) OPERATOR_FORMS(X, _Znam, _ZdaPv)

/* The other operators of libstdc++ and libc++ end in these two, or in free. */
#define CXX_RUNTIME_ENTRIES(X) X(_Znwm, NEW_SHAPE) X(_ZnwmSt11align_val_t, ALIGNED_NEW_SHAPE)

/* A build of jemalloc may put any prefix before these and the standard ones. Redis has added the last four. */
#define JEMALLOC_ENTRIES(X) \
	X(mallocx, ALLOCATES(MALLOC, .size = 1, .alignment = 2, .flags = ENTRY_LOG2_ALIGNMENT)) \
	X(rallocx, RESIZES(1, .size = 2)) \
	X(xallocx, { .action = ENTRY_RESIZES_IN_PLACE, .block = 1, .size = 2 }) \
	X(dallocx, FREES) \
	X(sdallocx, FREES) \
	X(malloc_with_usize, MALLOC_SHAPE) \
	X(calloc_with_usize, CALLOC_SHAPE) \
	X(realloc_with_usize, REALLOC_SHAPE) \
	X(free_with_usize, FREES)

#define TCMALLOC_OPERATORS(X, new, delete) \
	X(new, NEW_SHAPE) \
	X(new##_nothrow, NEW_SHAPE) \
	X(new##_aligned, ALIGNED_NEW_SHAPE) \
	X(new##_aligned_nothrow, ALIGNED_NEW_SHAPE) \
	X(delete, FREES) \
	X(delete##_sized, FREES) \
	X(delete##_nothrow, FREES) \
	X(delete##_aligned, FREES) \
	X(delete##_sized_aligned, FREES) \
	X(delete##_aligned_nothrow, FREES)

#define TCMALLOC_ENTRIES(X) \
	CLASSIC_ENTRIES(X, tc_) \
	X(tc_posix_memalign, POSIX_MEMALIGN_SHAPE) \
	X(tc_malloc_skip_new_handler, MALLOC_SHAPE) \
	X(tc_cfree, FREES_ANY_POINTER) \
	X(tc_free_sized, FREES) \
	X(tc_free_aligned_sized, FREES) \
	TCMALLOC_OPERATORS(X, tc_new, tc_delete) \
	TCMALLOC_OPERATORS(X, tc_newarray, tc_deletearray)

#define HOT_COLD_OPERATORS(X, new) \
	X(new##12__hot_cold_t, NEW_SHAPE) \
	X(new##RKSt9nothrow_t12__hot_cold_t, NEW_SHAPE) \
	X(new##St11align_val_t12__hot_cold_t, ALIGNED_NEW_SHAPE) \
	X(new##St11align_val_tRKSt9nothrow_t12__hot_cold_t, ALIGNED_NEW_SHAPE)

#define SIZE_RETURNING_OPERATORS(X, new, alignment_) \
	X(new, ALLOCATES(NEW, .alignment = (alignment_), .flags = ENTRY_RETURNS_SIZE)) \
	X(new##_nothrow, ALLOCATES(NEW, .alignment = (alignment_), .flags = ENTRY_RETURNS_SIZE)) \
	X(new##_hot_cold, ALLOCATES(NEW, .alignment = (alignment_), .flags = ENTRY_RETURNS_SIZE)) \
	X(new##_hot_cold_nothrow, ALLOCATES(NEW, .alignment = (alignment_), .flags = ENTRY_RETURNS_SIZE))

/* Google's own tcmalloc, which MongoDB has. It is always built in. */
#define GOOGLE_TCMALLOC_ENTRIES(X) \
	X(sdallocx, FREES) \
	HOT_COLD_OPERATORS(X, _Znwm) \
	HOT_COLD_OPERATORS(X, _Znam) \
	SIZE_RETURNING_OPERATORS(X, tcmalloc_size_returning_operator_new, 0) \
	SIZE_RETURNING_OPERATORS(X, tcmalloc_size_returning_operator_new_aligned, 2) \
	SIZE_RETURNING_OPERATORS(X, __size_returning_new, 0) \
	SIZE_RETURNING_OPERATORS(X, __size_returning_new_aligned, 2)

#define MIMALLOC_ALIGNED(X, prefix, suffix, first, second, third) \
	X(prefix##malloc##suffix, ALLOCATES(ALIGNED, .size = (first), .alignment = (second))) \
	X(prefix##zalloc##suffix, ALLOCATES(ALIGNED, .size = (first), .alignment = (second))) \
	X(prefix##calloc##suffix, ALLOCATES(ALIGNED, .count = (first), .size = (second), .alignment = (third))) \
	X(prefix##realloc##suffix, RESIZES(first, .size = (second))) \
	X(prefix##rezalloc##suffix, RESIZES(first, .size = (second))) \
	X(prefix##recalloc##suffix, RESIZES(first, .count = (second), .size = (third)))

/* mimalloc has these on the default heap, and with a heap as the first argument. */
#define MIMALLOC_FAMILY(X, prefix, first, second, third) \
	X(prefix##zalloc, ALLOCATES(CALLOC, .size = (first))) \
	X(prefix##malloc_small, ALLOCATES(MALLOC, .size = (first))) \
	X(prefix##zalloc_small, ALLOCATES(CALLOC, .size = (first))) \
	X(prefix##mallocn, ALLOCATES(MALLOC, .count = (first), .size = (second))) \
	X(prefix##reallocn, RESIZES(first, .count = (second), .size = (third))) \
	X(prefix##reallocf, RESIZES(first, .size = (second), .flags = ENTRY_FREES_ON_FAILURE)) \
	X(prefix##rezalloc, RESIZES(first, .size = (second))) \
	X(prefix##recalloc, RESIZES(first, .count = (second), .size = (third))) \
	MIMALLOC_ALIGNED(X, prefix, _aligned, first, second, third) \
	MIMALLOC_ALIGNED(X, prefix, _aligned_at, first, second, third) \
	X(prefix##strdup, STRDUP_SHAPE) \
	X(prefix##strndup, STRDUP_SHAPE) \
	X(prefix##realpath, ALLOCATES(MALLOC, .block = (second), .flags = ENTRY_COPIES_TEXT))

#define MIMALLOC_HEAP_ENTRIES(X, prefix) \
	X(prefix##malloc, ALLOCATES(MALLOC, .size = 2)) \
	X(prefix##calloc, ALLOCATES(CALLOC, .count = 2, .size = 3)) \
	X(prefix##realloc, RESIZES(2, .size = 3)) \
	X(prefix##alloc_new, ALLOCATES(NEW, .size = 2)) \
	X(prefix##alloc_new_n, ALLOCATES(NEW, .count = 2, .size = 3)) \
	MIMALLOC_FAMILY(X, prefix, 2, 3, 4)

#define MIMALLOC_ENTRIES(X) \
	CLASSIC_ENTRIES(X, mi_) \
	X(mi_posix_memalign, POSIX_MEMALIGN_SHAPE) \
	X(mi_aligned_alloc, MEMALIGN_SHAPE) \
	X(mi_reallocarray, REALLOCARRAY_SHAPE) \
	X(mi_reallocarr, RESIZES(1, .count = 2, .size = 3, .flags = ENTRY_INDIRECT)) \
	MIMALLOC_FAMILY(X, mi_, 1, 2, 3) \
	MIMALLOC_HEAP_ENTRIES(X, mi_heap_) \
	MIMALLOC_HEAP_ENTRIES(X, mi_theap_) \
	X(mi_aligned_recalloc, RESIZES(1, .count = 2, .size = 3)) \
	X(mi_aligned_offset_recalloc, RESIZES(1, .count = 2, .size = 3)) \
	X(mi_expand, RESIZES(1, .size = 2)) \
	X(mi__expand, RESIZES(1, .size = 2)) \
	X(mi_mbsdup, STRDUP_SHAPE) \
	X(mi_wcsdup, ALLOCATES(MALLOC)) \
	X(mi_dupenv_s, ALLOCATES(MALLOC, .block = 1, .flags = ENTRY_INDIRECT | ENTRY_COPIES_TEXT)) \
	X(mi_umalloc, MALLOC_SHAPE) \
	X(mi_umalloc_small, MALLOC_SHAPE) \
	X(mi_uzalloc_small, ALLOCATES(CALLOC, .size = 1)) \
	X(mi_ucalloc, CALLOC_SHAPE) \
	X(mi_urealloc, RESIZES(1, .size = 2)) \
	X(mi_umalloc_aligned, ALLOCATES(ALIGNED, .size = 1, .alignment = 2)) \
	X(mi_uzalloc_aligned, ALLOCATES(ALIGNED, .size = 1, .alignment = 2)) \
	X(mi_new, NEW_SHAPE) \
	X(mi_new_nothrow, NEW_SHAPE) \
	X(mi_new_n, ALLOCATES(NEW, .count = 1, .size = 2)) \
	X(mi_new_aligned, ALIGNED_NEW_SHAPE) \
	X(mi_new_aligned_nothrow, ALIGNED_NEW_SHAPE) \
	X(mi_new_realloc, RESIZES(1, .size = 2)) \
	X(mi_new_reallocn, RESIZES(1, .count = 2, .size = 3)) \
	X(mi_ufree, FREES) \
	X(mi_free_small, FREES) \
	X(mi_free_size, FREES) \
	X(mi_free_aligned, FREES) \
	X(mi_free_size_aligned, FREES) \
	X(mi_cfree, FREES_ANY_POINTER) \
	X(mi_heap_destroy, { .action = ENTRY_DESTROYS_HEAP }) \
	X(mi_subproc_destroy, { .action = ENTRY_DESTROYS_HEAP })
// clang-format on
