/* The allocators that can take the place of glibc's malloc, and that heaptrack knows by name. The preload library
 * includes this too, so it is a macro from which each user takes only the columns that it needs.
 *
 * X(name, has_own_entries, variable_prefix, debian_package, library...)
 *   name             Its files' names start with "lib" and this.
 *   has_own_entries  It has functions beyond the standard ones, such as mallocx, which the library hooks.
 *   variable_prefix  What the environment variables that tune it start with, or NULL.
 *   library          The files to preload in order to use it, the best first. */
#pragma once

#define KNOWN_ALLOCATORS(X) \
	X("jemalloc", true, "MALLOC_", "libjemalloc2", "libjemalloc.so.2", "libjemalloc.so.1", "libjemalloc.so") \
	X("tcmalloc", true, "TCMALLOC_", "libtcmalloc-minimal4", "libtcmalloc_minimal.so.4", "libtcmalloc.so.4", \
	  "libtcmalloc_minimal.so", "libtcmalloc.so") \
	X("mimalloc", true, "MIMALLOC_", "libmimalloc-dev", "libmimalloc.so.3", "libmimalloc.so.2", \
	  "libmimalloc.so.1", "libmimalloc.so") \
	X("tbbmalloc", false, "TBB_MALLOC_", "libtbbmalloc2", "libtbbmalloc_proxy.so.2") \
	X("snmalloc", false, NULL, NULL, "libsnmallocshim.so") \
	X("hoard", false, NULL, NULL, "libhoard.so")

/* For an array of the starts of their files' names: { KNOWN_ALLOCATORS(ALLOCATOR_FILE_PREFIX) }. */
#define ALLOCATOR_FILE_PREFIX(name, ...) "lib" name,

#define ALLOCATOR_LISTED_NAME(name, ...) ", " name
#define KNOWN_ALLOCATOR_NAMES "glibc" KNOWN_ALLOCATORS(ALLOCATOR_LISTED_NAME)
