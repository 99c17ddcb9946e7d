/* Completes a transfer that a ptrace stop has cut short.
 *
 * A blocking write, or a receive with MSG_WAITALL, returns what it has transferred so far when its thread is stopped,
 * and many programs take that for an error. Such a thread is sent into a stub that transfers the rest and returns the
 * total. The stub needs no tracer, so it stays in the process for good; there is only ever one. */
#pragma once

#include "common/process/remote/blocked_call.h"
#include "common/process/remote/target.h"
#include "common/process/remote/tracee.h"

/* What a stop would do to this call, given that transfer_complete() follows. */
enum stop_effect transfer_stop_effect(const struct target *target, pid_t tid, const struct system_call *call);

/* For a thread that has just paused. Does nothing unless that cut a transfer short. */
void transfer_complete(const struct target *target, struct tracee *tracee);

/* The registers as the program knows them: for a thread in the stub, those of the call that it completes. */
struct registers transfer_outer_registers(const struct target *target, const struct registers *registers);
