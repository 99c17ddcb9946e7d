/* The stream of calls that --replayable adds to a recording. docs/replay.md describes it. */
#pragma once

#include <stdint.h>

enum { REPLAY_FORMAT_VERSION = 1, REPLAY_OP_BITS = 4, REPLAY_RECORD_MAX_BYTES = 20, REPLAY_MAX_LANES = 1 << 16 };

#define REPLAY_MAX_SIZE ((UINT64_C(1) << 47) - 1)

/* A record is a varint with the operation in its low bits and a value above them; some have a second varint. */
enum replay_op {
	/* Value: the size. The block takes the next slot of common/base/slot_ring.h. */
	REPLAY_MALLOC,
	REPLAY_CALLOC,
	REPLAY_REALLOC_NULL,
	REPLAY_NEW,
	REPLAY_ALIGNED,     /* Then the alignment's logarithm. */
	REPLAY_NEW_ALIGNED, /* Likewise. */

	/* Value: the slot, as a signed distance from the one last taken, or from the one that these last named. */
	REPLAY_FREE_FROM_TAKEN,
	REPLAY_FREE_FROM_NAMED,
	REPLAY_REALLOC_FROM_TAKEN, /* Then the size. The block keeps its slot. */
	REPLAY_REALLOC_FROM_NAMED, /* Likewise. */

	REPLAY_LANE,       /* Value: the lane whose thread makes the calls that follow. */
	REPLAY_NEW_THREAD, /* The lane's thread has ended, if it had one, and another has the lane. */
	REPLAY_POOL,       /* A pool's allocation, which the allocator did not see. */
};

/* Distances 0, -1, 1, -2 become 0, 1, 2, 3. */
static inline uint64_t replay_distance(uint32_t from, uint32_t to)
{
	return to >= from ? (uint64_t)(to - from) * 2 : (uint64_t)(from - to) * 2 - 1;
}

/* Past any slot if the distance leads below 0. */
static inline uint64_t replay_slot_at(uint32_t from, uint64_t distance)
{
	return from + (distance >> 1 ^ -(distance & 1));
}
