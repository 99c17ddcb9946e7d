/* Numbers for live blocks, which the writer and the reader of a replay stream work out alike. They are handed out in
 * rotation, so that a program's loops give repeating distances, and stay below 2.5 times the most blocks live. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/macros.h"

/* Empty when zeroed. */
struct slot_ring {
	uint64_t *taken; /* A bit for each slot. */
	uint32_t size, live, next;
};

void slot_ring_deinit(struct slot_ring *ring);

/* For slot_ring_take(): at the ring's end, starts again or makes it larger. */
void slot_ring_turn(struct slot_ring *ring);

ALWAYS_INLINE uint32_t slot_ring_take(struct slot_ring *ring)
{
	for (;; ring->next = (ring->next | 63) + 1) {
		if (UNLIKELY(ring->next == ring->size))
			slot_ring_turn(ring);
		uint64_t vacant = ~ring->taken[ring->next / 64] >> ring->next % 64;
		if (LIKELY(vacant)) {
			uint32_t slot = ring->next + __builtin_ctzll(vacant);
			ring->taken[slot / 64] |= UINT64_C(1) << slot % 64;
			ring->next = slot + 1;
			ring->live++;
			return slot;
		}
	}
}

ALWAYS_INLINE bool slot_ring_is_taken(const struct slot_ring *ring, uint64_t slot)
{
	return slot < ring->size && ring->taken[slot / 64] >> slot % 64 & 1;
}

ALWAYS_INLINE void slot_ring_release(struct slot_ring *ring, uint32_t slot)
{
	ring->taken[slot / 64] &= ~(UINT64_C(1) << slot % 64);
	ring->live--;
}
