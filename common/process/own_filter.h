/* Asks the seccomp filters that we have inherited, as from systemd, whether they would kill us for a system call.
 *
 * A process cannot read its own filters, so a child makes the calls, and we see where it dies. It first adds a filter
 * that fails every call. The kernel obeys the harshest filter, so the calls have no effect, and yet a kill shows. */
#pragma once

#include <stdbool.h>

#include "common/protocol/library_calls.h"

/* How many filters we have. A kernel before 5.9 tells only whether there is one. */
int own_filter_count(void);

/* Takes lists of calls, of which the last is NULL. On false, `forbidden` is the first deadly call's name, or NULL if
 * the filters do not let that be found out. */
bool own_filter_allows(const struct needed_call *const *lists, const char **forbidden);
