/* A sender's queue of records: the one interface to both transports. A record is visible to the collector as soon as it
 * is committed, so none is lost however the process ends.
 *
 * In shared memory a lane is a ring, whose head is stored with release ordering after the record. With the FIFO it only
 * holds the record that is being written, and never has room beforehand, so the quick way need not tell the two apart.
 */
#pragma once

#include <stdbool.h>

#include "common/base/macros.h"
#include "common/protocol/lanes.h"
#include "preload/platform/platform.h"
#include "preload/transport/fifo.h"
#include "preload/transport/ticket.h"

enum { LANE_PREFETCH_WORDS = 64, LANE_USUAL_WORDS = 2 };

struct lane {
	uint64_t *cursor;
	uint64_t *limit; /* While the cursor is below it, a ticket and LANE_USUAL_WORDS more fit. */
	uint64_t ticket;
	uint64_t position_bias; /* Added to the cursor's address, it gives the position. */
	struct wire_header *header;
	struct wire_lane *positions;
	uint64_t *words; /* The buffer of this lap. */
	size_t bytes;
	/* The position at which this lap ends, or 0 if its buffer may still have records of the previous lap. */
	uint64_t fresh_end;
	char *const *extents;
	struct fifo *fifo; /* NULL in shared memory. */
	uint32_t index;
	bool has_been_full;
	uint64_t *staging; /* For the FIFO. It is kept from one recording to the next. */
};

/* Goes on from where the lane's previous thread stopped. `extents` must last, and have the lane's own mapped. */
bool lane_init(struct lane *lane, struct wire_header *header, char *const *extents, uint32_t index);

bool lane_init_fifo(struct lane *lane, struct fifo *fifo, uint32_t index);

void lane_wake_collector(struct wire_header *header);

/* After the record of a large block or mapping, which may be the start of running out of memory. */
void lane_note_large(const struct lane *lane);

/* These sleep while the collector is behind, and fail when the recording is over. */
bool lane_make_room(struct lane *lane, size_t words);
bool lane_wait_until_drained(struct lane *lane);

ALWAYS_INLINE bool lane_has_room(const struct lane *lane, size_t words)
{
	return lane->cursor + (MAX(words, (size_t)LANE_USUAL_WORDS) - LANE_USUAL_WORDS) < lane->limit;
}

/* If not, the next record may be written at the cursor without lane_begin(), and is ordered among all threads' here. */
ALWAYS_INLINE bool lane_needs_ticket(const struct lane *lane)
{
	return atomic_load_explicit(&lane->header->clock, memory_order_acquire) != lane->ticket;
}

/* Gives where to write a record for which there is room. The record is ordered among all threads' here. */
ALWAYS_INLINE uint64_t *lane_begin(struct lane *lane)
{
	uint64_t *record = lane->cursor;
	if (!record)
		__builtin_unreachable();
	uint64_t clock = atomic_load_explicit(&lane->header->clock, memory_order_acquire);
	if (UNLIKELY(clock != lane->ticket)) {
		lane->ticket = ticket_take(lane->header, clock);
		if (UNLIKELY(lane->ticket & WIRE_CLOCK_STOPPED))
			lane->limit = lane->words;
		*record++ = wire_ticket(lane->ticket);
	}
	return record;
}

/* A number that changes once another thread has sent a record. With times for tickets, it changes with each of ours. */
ALWAYS_INLINE uint64_t lane_clock(const struct lane *lane)
{
	uint64_t clock = atomic_load_explicit(&lane->header->clock, memory_order_relaxed);
	return UNLIKELY(clock & WIRE_CLOCK_TIMED) ? clock + lane->ticket : clock;
}

/* After lane_make_room(), for either transport. */
void lane_commit(struct lane *lane, uint64_t *end);

/* After lane_has_room(). */
ALWAYS_INLINE void lane_commit_quickly(struct lane *lane, uint64_t *end)
{
	lane->cursor = end;
	/* The collector's processor has the lines ahead from the last time round. */
	machine_prefetch_for_writing(end + LANE_PREFETCH_WORDS);
	atomic_store_explicit(&lane->positions->head, (uintptr_t)end + lane->position_bias, memory_order_release);
}

/* Likewise, and first writes a record of two words. `record` is from lane_begin(). */
ALWAYS_INLINE void lane_commit_pair(struct lane *lane, uint64_t *record, uint64_t head, uint64_t word)
{
	record[0] = head;
	record[1] = word;
	lane_commit_quickly(lane, record + 2);
}
