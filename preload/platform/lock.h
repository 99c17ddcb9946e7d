/* The library's lock. Signals are blocked while it is held, so a handler can neither meet it nor jump out of it.
 *
 * A child of vfork shares its parent's memory, and either can end without the other: by SIGKILL, or by another thread's
 * exit or exec. So a lock names the process that holds it, and whoever has waited for a second looks whether that is
 * still there. In doubt it waits on. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* All zero when it is free. */
struct lock {
	_Atomic uint32_t state;
	bool blocked_signals;
	uint64_t signal_mask;
};

/* Tells where to find the process whose memory this is. A forked child must see 0 there until it has put its own pid,
 * or it would pass for a child of vfork, and look for its parent with a call that its filter may forbid. */
void lock_set_own_process(const _Atomic pid_t *pid, bool expects_children);

/* Until this is called, a lock takes each caller for that process, and so saves a system call. A child that nobody has
 * announced gets the lock as usual, but nobody can tell if it ends with it. */
void lock_expect_children(void);

/* Asks the kernel who is calling: that process, or a child that shares its memory. Gives a positive number. */
uint32_t lock_caller(void);

/* Whether it is a child that cannot see that process. Two of those may be in different pid namespaces. */
bool lock_caller_is_stranger(uint32_t caller);

/* Whether an earlier lock_caller() has ended and been reaped, as far as the present one can tell. */
bool lock_caller_is_gone(uint32_t other, uint32_t caller);

/* Always takes the lock. Returns false if it took it from a holder that has ended, which may have left what the lock
 * guards half changed. */
bool lock_acquire(struct lock *lock);
void lock_release(struct lock *lock);

/* For the holder: whether it is a child that shares the memory. That takes no system call. */
bool lock_is_held_by_child(const struct lock *lock);
