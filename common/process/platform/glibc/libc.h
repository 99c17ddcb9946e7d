/* What we rely on inside glibc, apart from its heap. Only platform.h includes this. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Symbols that libc and the loader define. */
#define LIBC_IDENTIFYING_SYMBOL "gnu_get_libc_version"
#define LIBC_DLERROR_VARIABLE "__libc_dlerror_result"
#define LIBC_OWN_DLOPEN "__libc_dlopen_mode" /* Before 2.34, when dlopen was in libdl. It leaves no message. */
#define LIBPTHREAD_IDENTIFYING_SYMBOL "__pthread_get_minstack"
#define LIBDL_IDENTIFYING_SYMBOL "_dlfcn_hook"
#define LOADER_STATE_SYMBOL "_rtld_global"

#define LIBC_OPENED_AS_BY_DLOPEN 0x80000000U /* A flag that LIBC_OWN_DLOPEN needs. */

enum {
	/* glibc sends this to every thread for setuid, and holds a lock that dlopen needs until all have taken it. */
	LIBC_SETXID_SIGNAL = 33,
	LIBC_LOCK_HAS_WAITERS = 2, /* The value on which a thread waits for a lock inside glibc, or for a mutex. */
};

/* Exported functions by what they do, without leading underscores. Each list ends with NULL. */
static const char *const libc_allocator_functions[] = {
	"malloc",        "free",           "calloc",      "realloc",      "reallocarray", "memalign",
	"aligned_alloc", "posix_memalign", "valloc",      "pvalloc",      "malloc_trim",  "mallopt",
	"mallinfo",      "mallinfo2",      "malloc_info", "malloc_stats", "cfree",        NULL,
};
static const char *const libc_loading_functions[] = { "dlopen", "dlopen_mode", "dlmopen", "dlclose", NULL };
static const char *const libc_other_loader_functions[] = {
	"dl_iterate_phdr", "dlsym", "dlvsym", "dladdr", "dladdr1", "dlinfo", "dlerror", "pthread_create", NULL,
};
static const char *const libc_fork_and_exit_functions[] = {
	"fork",       "Fork", "vfork", "clone",      "register_atfork", "exit",
	"quick_exit", "Exit", "abort", "cxa_atexit", "cxa_finalize",    NULL,
};
static const char *const libc_program_lock_functions[] = { "pthread_mutex_lock", "syscall", NULL };

/* The thread that holds these bytes as a recursive mutex, or 0 if they are no such mutex or it is free. */
static inline pid_t libc_recursive_mutex_owner(const pthread_mutex_t *mutex)
{
	enum { MAX_THREAD_ID = 1 << 22 };
	const struct __pthread_mutex_s *fields = &mutex->__data;
	bool held = fields->__kind == PTHREAD_MUTEX_RECURSIVE_NP && (fields->__lock == 1 || fields->__lock == 2) &&
		    fields->__count > 0 && fields->__owner > 0 && fields->__owner <= MAX_THREAD_ID &&
		    !fields->__list.__prev && !fields->__list.__next;
	return held ? fields->__owner : 0;
}

#define LIBC_FILE_PREFIXES "libc.so", "libc-2."
#define LOADER_FILE_PREFIXES "ld-linux", "ld-2."
