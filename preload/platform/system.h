/* The kernel, reached without libc: no errno, no cancellation, and no other library's wrappers. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "preload/platform/x86_64/machine.h"

/* Returns a negative errno on failure, which is EPERM if a seccomp filter of the program's forbids the call. */
long system_call(long number, long a, long b, long c, long d, long e, long f);

#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
	system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Zeroed memory that a forked child sees zeroed again, which is how the library notices a fork. NULL on failure. */
void *system_allocate(size_t bytes);
void system_release(void *memory, size_t bytes);

/* Gives the pages back. They read as zero afterwards. */
void system_discard(void *memory, size_t bytes);

bool system_is_readable(uintptr_t address);
bool system_is_writable(void *address);

uint64_t system_time_ms(void);

void system_wait(_Atomic uint32_t *word, uint32_t expected, unsigned timeout_ms);
void system_wake(_Atomic uint32_t *word);

/* Signals are blocked while it is held, so a handler can neither meet it nor jump out of it. */
struct system_lock {
	_Atomic uint32_t state;
	bool blocked_signals;
	uint64_t signal_mask;
};

void system_lock(struct system_lock *lock);
void system_unlock(struct system_lock *lock);
