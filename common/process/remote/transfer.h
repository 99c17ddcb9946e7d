/* A blocking write that has transferred a part returns that much at any ptrace stop, and many programs take that for
 * an error. Such a thread is sent on to write the rest, in a stub that then returns the total. */
#pragma once

#include "common/process/remote/target.h"
#include "common/process/remote/tracee.h"

/* Whether the call can be completed in this way. */
bool transfer_can_continue(pid_t tid, const struct system_call *call);

/* For a thread that has just paused. Does nothing unless that cut a write short. */
void transfer_continue(const struct target *target, struct tracee *tracee);

/* The registers to unwind from: for a thread in the stub, those of the call that it completes. */
struct registers transfer_outer_registers(const struct target *target, const struct registers *registers);
