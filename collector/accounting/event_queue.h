/* Holds allocations and frees between their matching and their counting, which adds them to the allocation infos, the
 * live bytes and the chunk's text.
 *
 * Both steps store to addresses that come out of several loads. In one loop, each event would wait for the stores of
 * the one before, since the processor cannot tell whether they overlap. In two loops, many events are under way at
 * once. */
#pragma once

#include "collector/accounting/info_table.h"

/* The queue is full at QUEUE_EVENTS. Until then, as many again fit, and those of one more record. */
enum { QUEUE_EVENTS = 192, QUEUE_SLACK_EVENTS = QUEUE_EVENTS + 8, EVENT_TYPE_BITS = 2 };

struct queued_event {
	uint32_t info_and_type;
	uint32_t age_ms;
};

/* Empty when zeroed. */
struct event_queue {
	size_t count;
	struct queued_event items[QUEUE_EVENTS + QUEUE_SLACK_EVENTS];
};

ALWAYS_INLINE struct queued_event queued_event_make(enum event_type type, uint32_t info, uint32_t age_ms)
{
	return (struct queued_event){ (info << EVENT_TYPE_BITS) + type, age_ms };
}

ALWAYS_INLINE void event_queue_add(struct event_queue *queue, enum event_type type, uint32_t info, uint32_t age_ms)
{
	queue->items[queue->count++] = queued_event_make(type, info, age_ms);
}

/* Empties the queue, and keeps `highest_bytes` at the highest value that `live_bytes` takes. */
void event_queue_count(struct event_queue *queue, struct info_table *infos, uint64_t *live_bytes,
		       uint64_t *highest_bytes);
