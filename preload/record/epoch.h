/* Hooks notice every change to the recording through one number, the epoch: a start, an end, a pause, an unloaded
 * library, a renamed thread. Whoever finds that it has moved brings itself up to date before it does anything else. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Never 0, which is what all state has in a forked child. */
extern _Atomic uint32_t current_epoch __attribute__((visibility("hidden")));

static inline void epoch_advance(void)
{
	while (atomic_fetch_add(&current_epoch, 1) == UINT32_MAX)
		;
}
