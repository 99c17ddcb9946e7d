/* The library's lock. Signals are blocked while it is held, so a handler can neither meet it nor jump out of it.
 *
 * SIGKILL cannot be blocked, and it ends a child of vfork without ending the parent whose memory that shares. So a lock
 * names the process that holds it, and whoever has waited for a second looks whether that is still there. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* All zero when it is free. */
struct lock {
	_Atomic uint32_t state;
	bool blocked_signals;
	uint64_t signal_mask;
};

/* Once in each process: names the one whose memory this is. Its threads are never taken for killed. */
void lock_set_own_process(uint32_t pid);

/* Always takes the lock. Returns false if it took it from a holder that was killed, which may have left what the lock
 * guards half changed. */
bool lock_acquire(struct lock *lock);
void lock_release(struct lock *lock);
