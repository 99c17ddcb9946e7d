/* Lets a program talk to heaptrack without linking to it. When the program is not being profiled, each macro costs one
 * test and does nothing.
 *
 * The functions are weak symbols, so call them through the macros. Code that is not position-independent, or that
 * defines HEAPTRACK_API_DLSYM, looks them up once with dlsym instead, and so does not notice a later attach. */
#ifndef HEAPTRACK_API_H
#define HEAPTRACK_API_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEAPTRACK_API_FUNCTION __attribute__((weak, visibility("default")))

HEAPTRACK_API_FUNCTION void heaptrack_malloc(void *block, size_t size);
HEAPTRACK_API_FUNCTION void heaptrack_realloc(void *old_block, size_t size, void *new_block);
HEAPTRACK_API_FUNCTION void heaptrack_free(void *block);
HEAPTRACK_API_FUNCTION void heaptrack_pause(void);
HEAPTRACK_API_FUNCTION void heaptrack_resume(void);
HEAPTRACK_API_FUNCTION void heaptrack_mark(const char *name);

#ifdef __cplusplus
}
#endif

#if defined(HEAPTRACK_API_DLSYM) || !defined(__PIC__)
#include <dlfcn.h>

/* A null handle is RTLD_DEFAULT, which has that name only with _GNU_SOURCE. */
#define HEAPTRACK_API_CALL(function, arguments) \
	do { \
		static __typeof__(function) *heaptrack_found_; \
		static int heaptrack_searched_; \
		if (!__atomic_load_n(&heaptrack_searched_, __ATOMIC_ACQUIRE)) { \
			*(void **)&heaptrack_found_ = dlsym(NULL, #function); \
			__atomic_store_n(&heaptrack_searched_, 1, __ATOMIC_RELEASE); \
		} \
		if (heaptrack_found_) \
			heaptrack_found_ arguments; \
	} while (0)
#else
#define HEAPTRACK_API_CALL(function, arguments) \
	do { \
		if (function) \
			function arguments; \
	} while (0)
#endif

/* For pool allocators: report a block after handing it out, and before taking it back. */
#define heaptrack_report_alloc(block, size) HEAPTRACK_API_CALL(heaptrack_malloc, (block, size))
#define heaptrack_report_realloc(old_block, size, new_block) \
	HEAPTRACK_API_CALL(heaptrack_realloc, (old_block, size, new_block))
#define heaptrack_report_free(block) HEAPTRACK_API_CALL(heaptrack_free, (block))

/* Between these two, no thread's allocations are recorded. Frees of recorded blocks still are. */
#define heaptrack_report_pause() HEAPTRACK_API_CALL(heaptrack_pause, ())
#define heaptrack_report_resume() HEAPTRACK_API_CALL(heaptrack_resume, ())

/* Names this moment, for the timeline and for heaptrack-print's --from and --to. */
#define heaptrack_report_mark(name) HEAPTRACK_API_CALL(heaptrack_mark, (name))

#endif
