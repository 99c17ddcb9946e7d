/* Catches a thread at the moment a function returns. Sampling would hardly ever find a thread outside the allocator
 * that spends all its time there, and a breakpoint would kill the process if we died while it is set. So the return
 * address is swapped for the stub's trap, which makes a harmless system call and goes on. */
#pragma once

#include "common/process/remote/target.h"
#include "common/process/remote/tracee.h"

/* The thread is paused before and, unless it has ended, after. True if it is then just past the return. */
bool return_trap_run(const struct target *target, struct tracee *tracee, uint64_t return_slot, uint64_t wait_ms);
