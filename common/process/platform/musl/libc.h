/* What we rely on inside musl, apart from its heap. It is its own loader. Only platform.h includes this. */
#pragma once

#include "common/process/elf_image.h"
#include "common/process/platform/musl/descriptor.h"

#define MUSL_IDENTIFYING_SYMBOL "__dls3"
#define MUSL_LOADER_STATE_POINTER "_dl_debug_addr"
#define MUSL_FILE_PREFIXES "ld-musl", "libc.musl"

/* musl sends this to every thread for setuid, and holds a lock that dlopen needs until all have taken it. */
enum { MUSL_SETXID_SIGNAL = 34 };

/* malloc and free only jump to the allocator's own functions, which have no names. The linker puts those after these.
 */
static const char *const musl_allocator_neighbours[] = { "malloc", "free", "aligned_alloc", "malloc_usable_size",
							 NULL };

/* These hold a lock that loading our library needs, besides those that do so in glibc too. */
static const char *const musl_locking_functions[] = {
	"pthread_atfork",
	"pthread_exit",
	"pthread_key_create",
	"pthread_key_delete",
	"pthread_getattr_default_np",
	"pthread_setattr_default_np",
	NULL,
};

/* A thread that waits on a futex in any other function may be waiting for one of musl's own locks, and hold another. */
static const char *const musl_program_wait_functions[] = {
	"pthread_mutex_lock",
	"pthread_mutex_timedlock",
	"pthread_cond_timedwait",
	"pthread_barrier_wait",
	"pthread_rwlock_timedrdlock",
	"pthread_rwlock_timedwrlock",
	"pthread_timedjoin_np",
	"sem_timedwait",
	"cnd_timedwait",
	"mtx_lock",
	"mtx_timedlock",
	"thrd_join",
	"syscall",
	NULL,
};

/* Reads the descriptor of a thread, or fails if musl did not make it. It lies at the thread pointer, or ends there. */
static inline bool musl_read_descriptor(const struct elf_memory *memory, uint64_t thread_pointer,
					uint64_t words[MUSL_DESCRIPTOR_WORDS])
{
	for (uint64_t distance = 0; thread_pointer && distance <= MUSL_DESCRIPTOR_MAX_BYTES; distance += sizeof *words)
		if (elf_fetch(memory, thread_pointer - distance, words, MUSL_DESCRIPTOR_WORDS * sizeof *words) &&
		    words[0] == thread_pointer - distance)
			return true;
	return false;
}
