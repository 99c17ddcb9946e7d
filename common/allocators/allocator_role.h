/* What a well-known allocator is to the program or library that has it. Those of glibc, jemalloc, tcmalloc and mimalloc
 * are well known: they take their memory from the kernel, not from another allocator. */
#pragma once

/* Each says more than the one before. */
enum allocator_role {
	ALLOCATOR_NONE_KNOWN,
	ALLOCATOR_BESIDE_MALLOC,
	ALLOCATOR_AS_MALLOC, /* It leaves nothing to another. */
};
