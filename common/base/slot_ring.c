#include "common/base/slot_ring.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/memory.h"

enum { FIRST_SIZE = 1 << 14 };

void slot_ring_deinit(struct slot_ring *ring)
{
	free(ring->taken);
	*ring = (struct slot_ring){ 0 };
}

void slot_ring_turn(struct slot_ring *ring)
{
	if (ring->size && ring->live <= ring->size / 2) {
		ring->next = 0;
		return;
	}
	uint32_t added = ring->size ? ALIGN_DOWN(ring->size / 4, 64) : FIRST_SIZE;
	if (added > UINT32_MAX - ring->size)
		out_of_memory();
	ring->taken = must_realloc(ring->taken, (ring->size + added) / 64, sizeof *ring->taken);
	memset(ring->taken + ring->size / 64, 0, added / 8);
	ring->size += added;
}
