/* Catches a thread at the moment when a function returns.
 *
 * A thread that spends all its time in the allocator would hardly ever be stopped outside it by chance. A breakpoint
 * would kill the process if we died while it is set. So the function's return address is swapped for that of the stub's
 * trap, which makes a harmless system call, at which we stop the thread, and then goes on to the real address. */
#pragma once

#include "common/process/remote/target.h"
#include "common/process/remote/tracee.h"
#include "common/process/remote/unwinder.h"

/* The thread is paused before and, unless it has ended, after. True if it is then just past the return. */
bool return_trap_run(const struct target *target, struct tracee *tracee, struct return_place place, uint64_t wait_ms);
