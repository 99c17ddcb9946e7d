/* Tells a deadlock from a lock that is merely held for long. A lock of libc does not name its holder, so this goes by
 * what the other threads are doing. Some of them are stopped for a moment. */
#pragma once

#include "common/process/remote/target.h"

/* For a call in thread `waiter` that waits for a lock. It is overdue if we are about to give up on it. */
bool deadlock_is_likely(const struct target *target, pid_t waiter, bool is_overdue);
