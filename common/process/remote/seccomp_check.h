/* Decides whether the seccomp filters of a process let us borrow one of its threads. */
#pragma once

#include "common/process/remote/seccomp.h"
#include "common/process/remote/target.h"

/* The calls on which a filter is judged. What an interpreter does on our behalf may take any. */
enum intended_calls { CALLS_ANY, CALLS_OF_ATTACH, CALLS_OF_FIFO_ATTACH };

/* Reads the filters, for which each thread that has one is stopped for a moment. A refusal names the forbidden call,
 * and ends with the remedy. If that is NULL, no filter is refused. Release the filters either way. */
bool seccomp_check(const struct target *target, enum intended_calls calls, const char *remedy,
		   struct seccomp_filters *filters, struct error *err);
