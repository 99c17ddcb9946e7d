/* The collector's place in one lane. The process can change the lane at any time. */
#pragma once

#include "collector/accounting/ledger.h"
#include "collector/drain/lane_buffers.h"

struct lane_reader {
	struct wire_lane *positions;
	struct lane_buffers *buffers;
	size_t length; /* Of a lap. */
	struct ledger_thread *thread;
	uint32_t index;
	uint64_t ticket;
	/* All that records before `safe_head` depend on lies before the other lanes' `seen_head`. */
	uint64_t tail, safe_head, seen_head;
	uint64_t pause; /* This round takes no record that starts here or later. It is not past `safe_head`. */
	uint64_t published_tail, goal;
};

/* The lanes that had records to take when a round began. */
typedef ARRAY(struct lane_reader *) lane_queue;

ALWAYS_INLINE const uint64_t *lane_reader_word(const struct lane_reader *lane, uint64_t position)
{
	return (const uint64_t *)(lane->buffers->bytes[wire_lap_slot(position)] + (position & (lane->length - 1)));
}

ALWAYS_INLINE size_t lane_reader_bytes_to_end(const struct lane_reader *lane, uint64_t position)
{
	return lane->length - (position & (lane->length - 1));
}

ALWAYS_INLINE bool lane_reader_has_record(const struct lane_reader *lane)
{
	return lane->tail < lane->seen_head;
}

/* Moves past tickets and wraps. A lane's tickets never fall, so that no sorting can change the order of its records. */
ALWAYS_INLINE void lane_reader_find_record(struct lane_reader *lane)
{
	while (lane_reader_has_record(lane)) {
		uint64_t head = __atomic_load_n(lane_reader_word(lane, lane->tail), __ATOMIC_RELAXED);
		if (wire_head_op(head) == WIRE_TICKET) {
			lane->ticket = MAX(lane->ticket, wire_ticket_of(head));
			lane->tail += sizeof head;
		} else if (wire_head_op(head) == WIRE_WRAP) {
			lane->tail += lane_reader_bytes_to_end(lane, lane->tail);
		} else {
			return;
		}
	}
}

/* NULL if no lane has a record. */
static inline struct lane_reader *lane_queue_earliest(const lane_queue *queue)
{
	struct lane_reader *earliest = NULL;
	uint64_t lowest = UINT64_MAX;
	for (size_t i = 0; i < queue->count; i++) {
		struct lane_reader *lane = queue->items[i];
		if (lane->ticket < lowest && lane_reader_has_record(lane)) {
			lowest = lane->ticket;
			earliest = lane;
		}
	}
	return earliest;
}
