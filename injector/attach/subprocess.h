/* Runs a short piece of work in a child process, which finishes it even if heaptrack is killed.
 *
 * Attaching needs this for one short moment. A borrowed thread survives its tracer's death, but between stopping a
 * thread and repairing its system call, that death would leave an epoll_wait ended by EINTR, or a large write cut
 * short. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* Of all that the work changes, only the context and the error come back. */
bool run_in_subprocess(bool (*work)(void *context, struct error *err), void *context, size_t context_bytes,
		       struct error *err);
