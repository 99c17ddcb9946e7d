/* The library's way to the kernel. It does not go through libc, so it leaves errno alone, is no cancellation point and
 * meets no other library's wrappers. All of it is safe in any thread and in a signal handler. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "common/base/macros.h"
#include "preload/platform/platform.h"

/* Returns a negative errno on failure, which is EPERM if a seccomp filter of the program's forbids the call. */
long system_call(long number, long a, long b, long c, long d, long e, long f);

#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
	system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Zeroed memory that a forked child sees zeroed again, which is how the library notices a fork. NULL on failure. */
void *system_allocate(size_t bytes);
void system_deallocate(void *memory, size_t bytes);

/* How much of that is mapped, with what a forked child has inherited. */
size_t system_allocated_bytes(void);

/* Unmaps any other memory. */
void system_release(void *memory, size_t bytes);

/* Like system_allocate(), in whole pages, for what each thread needs and is never released. The pieces come from a few
 * large mappings, because the number of mappings that a process may have is limited. */
void *system_allocate_for_good(size_t bytes);

/* Gives back the whole pages within the range. They read as zero afterwards. */
void system_discard(void *memory, size_t bytes);

/* The last is for when the kernel refuses to say, which only a seccomp filter brings about. */
enum system_access { SYSTEM_READABLE, SYSTEM_UNREADABLE, SYSTEM_UNKNOWN };

/* Call at the start of each recording. */
void system_look_for_unknown_filter(void);
bool system_may_have_unknown_filter(void);

/* Reads the start of a file in one call, which is enough for one in /proc. Returns the length, or a negated errno. */
long system_read_file(const char *path, char *text, size_t bytes);

/* Of the calling thread. It makes only calls that the loader makes too, and needs /proc. */
bool system_surely_has_no_filter(void);

/* Copies from within one page, which may be unreadable or be unmapped meanwhile. `tid` is that of a running thread. */
enum system_access system_copy(long tid, void *to, uintptr_t from, size_t bytes);

/* The same across pages, but it reads directly where the kernel will not answer. That is for the loader's list, which
 * is nearly always at rest, and without which the real functions cannot be found. A later copy never overtakes this
 * one. */
bool system_copy_or_read(long tid, void *to, uintptr_t from, size_t bytes);

/* Whether the file lives in memory alone. Gives `guess` if a seccomp filter might not let that be asked. */
bool system_is_shared_memory(int fd, bool guess);

bool system_is_mapped(uintptr_t address);
enum system_access system_probe(uintptr_t address);
bool system_is_writable(void *address);

/* Only for a process that the collector has allowed the barrier. Call it early: once there is a second thread, it takes
 * about 10 ms. */
bool system_prepare_barrier(void);

/* After that, makes every thread of the process pass a memory barrier. */
bool system_barrier(void);

uint64_t system_time_ms(void);

/* Returns whether the time ran out. */
bool system_wait(_Atomic uint32_t *word, uint32_t expected, unsigned timeout_ms);
void system_wake(_Atomic uint32_t *word);
