/* A gate lets one thread wait until others have reached given points. Arriving releases and passing acquires, so the
 * waiter sees all that the others did before they arrived. */
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analyze/replay/mailbox.h"

static inline bool gate_is_open(_Atomic uint32_t *gate)
{
	return atomic_load_explicit(gate, memory_order_acquire) < GATE_ARRIVAL;
}

/* Returns whether it opened the gate on a sleeper, who then needs gate_wake(). */
static inline bool gate_count_arrival(_Atomic uint32_t *gate)
{
	return atomic_fetch_sub(gate, GATE_ARRIVAL) == GATE_ARRIVAL + GATE_SLEEPER;
}

static inline void gate_wake(_Atomic uint32_t *gate)
{
	syscall(SYS_futex, gate, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static inline void gate_arrive(_Atomic uint32_t *gate)
{
	if (gate_count_arrival(gate))
		gate_wake(gate);
}

static inline void gate_sleep(_Atomic uint32_t *gate)
{
	for (uint32_t seen; (seen = atomic_fetch_or(gate, GATE_SLEEPER)) >= GATE_ARRIVAL;)
		syscall(SYS_futex, gate, FUTEX_WAIT_PRIVATE, seen | GATE_SLEEPER, NULL);
}
