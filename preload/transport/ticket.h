/* Gives a record its place among those of all threads: if one happens before another, it has the lower ticket.
 *
 * A ticket is the next value of a shared count. Where many threads would contend for that, it is the time instead; see
 * WIRE_CLOCK_TIMED. Every change of the clock is a sequentially consistent read-modify-write. */
#pragma once

#include "common/base/macros.h"
#include "common/protocol/wire.h"
#include "preload/platform/platform.h"

/* A thread can have the kernel kill it for reading the cycle counter. Then no thread of the process reads it. */
extern _Atomic bool ticket_times_are_forbidden __attribute__((visibility("hidden")));

/* Call it on each thread before its first record. */
void ticket_check_thread(const struct wire_header *header);

/* 0 if it cannot be had. */
ALWAYS_INLINE uint64_t ticket_time(void)
{
	return atomic_load_explicit(&ticket_times_are_forbidden, memory_order_relaxed) ? 0 : machine_cycles();
}

/* `clock` has just been read with acquire ordering. The result has WIRE_CLOCK_STOPPED once the recording is over. */
ALWAYS_INLINE uint64_t ticket_take(struct wire_header *header, uint64_t clock)
{
	do {
		while ((clock & (WIRE_CLOCK_TIMED | WIRE_CLOCK_STOPPED)) == WIRE_CLOCK_TIMED) {
			/* A time can also be too early, as after the machine was suspended. */
			uint64_t deadline = clock - WIRE_CLOCK_TIMED, now = ticket_time();
			if (LIKELY(deadline - now - 1 < WIRE_TIMED_CYCLES))
				return now;
			if (atomic_compare_exchange_strong(&header->clock, &clock, deadline))
				break;
		}
		/* If another thread has just set a deadline, this only moves that by a cycle. */
		clock = atomic_fetch_add(&header->clock, 1) + 1;
	} while (UNLIKELY((clock & (WIRE_CLOCK_TIMED | WIRE_CLOCK_STOPPED)) == WIRE_CLOCK_TIMED));
	if (UNLIKELY(atomic_load_explicit(&header->wants_times, memory_order_relaxed))) {
		uint64_t now = ticket_time(), expected = clock;
		if (clock < now && now < WIRE_MAX_TICKET / 2)
			atomic_compare_exchange_strong(&header->clock, &expected,
						       WIRE_CLOCK_TIMED + now + WIRE_TIMED_CYCLES / 2);
	}
	return clock;
}
