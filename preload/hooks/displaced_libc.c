/* The C library's allocator where jemalloc, tcmalloc or mimalloc has taken its place. A module that is loaded with
 * RTLD_DEEPBIND still calls it, and so does whoever looks malloc up in libc itself, as ctypes and FFI do. */
#include "preload/hooks/allocation.h"

#define LIBC_HOOK(scope, type, name, ...) HOOK_AS(scope, &#name[sizeof "libc_" - 1], type, name, __VA_ARGS__)

// clang-format off
MALLOC_LIKE(LIBC_HOOK, HOOK_DISPLACED_LIBC, WIRE_MALLOC, libc_malloc)
CALLOC_LIKE(LIBC_HOOK, HOOK_DISPLACED_LIBC, WIRE_CALLOC, libc_calloc)
REALLOC_LIKE(LIBC_HOOK, HOOK_DISPLACED_LIBC, libc_realloc)
ALIGNED_ENTRIES(LIBC_HOOK, HOOK_DISPLACED_LIBC, libc_)
MEMALIGN_LIKE(LIBC_HOOK, HOOK_DISPLACED_LIBC, libc_aligned_alloc)
FREE_LIKE(LIBC_HOOK, HOOK_DISPLACED_LIBC, libc_free)
