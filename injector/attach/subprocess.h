/* Runs a short piece of work in a process that outlives ours. A borrowed thread survives our death at any point, but in
 * the microseconds after it stops, an epoll_wait would still return EINTR and a large write come out short. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* Of all that the work changes, only the context and the error come back. */
bool run_in_subprocess(bool (*work)(void *context, struct error *err), void *context, size_t context_bytes,
		       struct error *err);
