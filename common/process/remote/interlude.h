/* Ends the deadlock in which our call waits for a lock whose holder waits for the borrowed thread.
 *
 * A garbage collector suspends threads with a signal, whatever locks they have. The borrowed thread may be the one that
 * would resume them, or one whose answer to that signal is awaited. A call that is halfway through dlopen cannot be
 * dropped. So it is set aside on its own stack, and the thread goes back to the program, still traced, until the lock
 * is free. Then the thread is borrowed again, and the call goes on. */
#pragma once

#include "common/process/remote/takeover.h"

enum interlude_outcome { INTERLUDE_NOT_NEEDED, INTERLUDE_OVER, INTERLUDE_FAILED };

/* For each time that a call has not come to a stop for a while. `awaited_lock` starts as 0, and is kept from one time
 * to the next. An interlude lasts for as long as the lock is held. It lets the program see a loader in the middle of a
 * change, so the call rather waits on unless a deadlock is likely (deadlock.h). */
enum interlude_outcome interlude_run_if_stuck(struct borrowed *borrowed, uint64_t *awaited_lock, bool is_overdue,
					      struct error *err);
