/* The system calls that an attach makes in a process before the library has been given its seccomp filters, and the
 * judgement of those filters. From then on the library avoids forbidden calls by itself, and so does
 * borrow_system_call() all along. */
#pragma once

#include "common/process/remote/seccomp.h"

/* The name of a call that the attach cannot do without and that has that verdict or a harsher one, or NULL. Unless
 * `needs_fifo` is set, either transport will do. */
const char *attach_calls_find(const struct seccomp_filters *filters, bool needs_fifo, enum seccomp_verdict verdict);

/* The same judgement for a process that has the filters which we have ourselves; see own_filter_allows(). */
bool attach_calls_pass_own_filter(bool needs_fifo, const char **forbidden);

/* Like attach_calls_find(), for the further calls that musl's loader makes. */
const char *attach_calls_find_for_musl(const struct seccomp_filters *filters, enum seccomp_verdict verdict);
