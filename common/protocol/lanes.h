/* Where the lanes lie in the shared file, and how they share their memory. WIRE_VERSION covers this file too.
 *
 * The file holds the header, the sample filter, and then extents of lanes, which the process maps as it gains threads.
 * An extent has its lanes' positions, and then a buffer for each. A lane is a ring: it goes through its buffer in laps.
 *
 * The first lane's buffer is large. The others are small, since there may be thousands, and any of them may become
 * busy. So such a lane takes a buffer from a pool for each new lap, if there is one, and the collector puts the old one
 * there once it has read it. An idle lane thus has one buffer, and a busy one as many as it needs. */
#pragma once

#include "common/protocol/wire.h"

enum {
	WIRE_EXTENT_LANES = 64,
	WIRE_MAX_LANES = 1 << 16,
	WIRE_FIRST_LANE_BYTES = 4 << 20,
	WIRE_BUFFER_BYTES = 16 << 10,
	WIRE_POOLED_BUFFERS = 384, /* They follow the first extent's own buffers. */
	WIRE_LAP_SLOTS = 64,
	WIRE_FILTER_OFFSET = WIRE_PAGE_BYTES,
	WIRE_EXTENTS_OFFSET = WIRE_FILTER_OFFSET + WIRE_FILTER_BYTES,
};

_Static_assert(sizeof(struct wire_header) <= WIRE_FILTER_OFFSET, "the header has one page");

/* Positions count bytes since the start, and never wrap. */
struct wire_lane {
	_Alignas(2 * WIRE_CACHE_LINE) _Atomic uint64_t head;
	_Alignas(2 * WIRE_CACHE_LINE) _Atomic uint64_t tail;
	_Atomic uint64_t wake_at_tail;
	_Atomic uint32_t waiting; /* A futex: 1 while the thread waits for the tail to get there. */
	/* By wire_lap_slot(): a buffer's id, or 0 for the lane's original one. It is set before the head gets to that
	 * lap. */
	_Alignas(2 * WIRE_CACHE_LINE) _Atomic uint32_t buffers[WIRE_LAP_SLOTS];
};

#define WIRE_NO_BUFFER UINT32_MAX

/* Each place has the id of a free buffer, or 0 for the one that it started with. Senders empty places and the collector
 * fills them, each the first that it finds, so that no more buffers are touched than are needed. */
struct wire_buffer_pool {
	_Atomic uint32_t ids[WIRE_POOLED_BUFFERS];
};

/* The length of a lap. */
static inline size_t wire_lane_bytes(uint32_t lane)
{
	return lane ? WIRE_BUFFER_BYTES : WIRE_FIRST_LANE_BYTES;
}

/* How far the head may be beyond the tail. Then no two laps between them have the same slot. */
static inline size_t wire_most_backlog_bytes(uint32_t lane)
{
	return lane ? (WIRE_LAP_SLOTS - 1) * WIRE_BUFFER_BYTES : WIRE_FIRST_LANE_BYTES;
}

/* The collector is woken once a lane holds this much. It mostly looks sooner by itself. */
static inline size_t wire_wake_backlog_bytes(uint32_t lane)
{
	return wire_most_backlog_bytes(lane) / (lane ? 2 : 4);
}

static inline size_t wire_lap_slot(uint64_t position)
{
	return position / WIRE_BUFFER_BYTES % WIRE_LAP_SLOTS;
}

/* The bytes of an extent that come before its buffer number `count`. */
static inline size_t wire_extent_prefix_bytes(uint32_t extent, uint32_t count)
{
	return WIRE_WHOLE_PAGES(WIRE_EXTENT_LANES * sizeof(struct wire_lane)) + (size_t)count * WIRE_BUFFER_BYTES +
	       (count && !extent ? WIRE_FIRST_LANE_BYTES - WIRE_BUFFER_BYTES : 0);
}

static inline struct wire_buffer_pool *wire_buffer_pool_in(char *first_extent)
{
	return (struct wire_buffer_pool *)(first_extent +
					   wire_extent_prefix_bytes(0, WIRE_EXTENT_LANES + WIRE_POOLED_BUFFERS));
}

static inline size_t wire_extent_bytes(uint32_t extent)
{
	return extent ? wire_extent_prefix_bytes(extent, WIRE_EXTENT_LANES)
		      : wire_extent_prefix_bytes(0, WIRE_EXTENT_LANES + WIRE_POOLED_BUFFERS) +
				WIRE_WHOLE_PAGES(sizeof(struct wire_buffer_pool));
}

static inline size_t wire_extent_offset(uint32_t extent)
{
	return WIRE_EXTENTS_OFFSET + (extent ? wire_extent_bytes(0) + (extent - 1) * wire_extent_bytes(1) : 0);
}

/* A lane's original buffer has the lane's number as its id. Those of the pool count on from WIRE_MAX_LANES. */
static inline uint32_t wire_buffer_at(const struct wire_lane *positions, uint32_t lane, uint64_t position)
{
	return lane ? positions->buffers[wire_lap_slot(position)] ?: lane : 0;
}

static inline bool wire_buffer_exists(uint32_t id)
{
	return id < WIRE_MAX_LANES + WIRE_POOLED_BUFFERS;
}

static inline uint32_t wire_buffer_extent(uint32_t id)
{
	return id < WIRE_MAX_LANES ? id / WIRE_EXTENT_LANES : 0;
}

/* Within its extent. */
static inline size_t wire_buffer_offset(uint32_t id)
{
	return wire_extent_prefix_bytes(wire_buffer_extent(id), id < WIRE_MAX_LANES
									? id % WIRE_EXTENT_LANES
									: id - WIRE_MAX_LANES + WIRE_EXTENT_LANES);
}

/* For any sender. Gives a buffer's id, or 0. `*is_low` tells whether half of the pool or more is in use. */
static inline uint32_t wire_buffer_take(struct wire_buffer_pool *pool, bool *is_low)
{
	for (uint32_t place = 0, id; place < WIRE_POOLED_BUFFERS; place++) {
		*is_low = place >= WIRE_POOLED_BUFFERS / 2;
		if (pool->ids[place] != WIRE_NO_BUFFER &&
		    (id = atomic_exchange(&pool->ids[place], WIRE_NO_BUFFER)) != WIRE_NO_BUFFER)
			return id ?: WIRE_MAX_LANES + place;
	}
	return 0;
}

/* For the collector. A lane lets a buffer go only after taking another, so there is room, unless the process is at
 * fault. */
static inline void wire_buffer_give(struct wire_buffer_pool *pool, uint32_t id)
{
	for (uint32_t place = 0; place < WIRE_POOLED_BUFFERS; place++) {
		if (pool->ids[place] == WIRE_NO_BUFFER) {
			pool->ids[place] = id;
			return;
		}
	}
}
