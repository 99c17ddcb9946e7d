#include "preload/transport/lane.h"

#include "preload/platform/system.h"

enum {
	/* How often a thread looks up from its writing, to see whether the collector is there and needs waking. */
	CHECKPOINT_BYTES = 16 << 10,
	SHORT_LAP_BYTES = 1 << 20,
	SMALL_BACKLOG_BYTES = 64 << 10,
	WAIT_STEP_MS = 20,
};

static uint64_t lane_position(const struct lane *lane)
{
	return (uintptr_t)lane->cursor + lane->position_bias;
}

/* NULL if the program has overwritten the id. */
static uint64_t *find_buffer(const struct lane *lane, uint32_t id)
{
	char *extent = wire_buffer_exists(id) ? lane->extents[wire_buffer_extent(id)] : NULL;
	return extent ? (uint64_t *)(extent + wire_buffer_offset(id)) : NULL;
}

static void move_to(struct lane *lane, uint64_t *buffer, uint64_t position)
{
	lane->words = buffer;
	lane->cursor = lane->limit = buffer + (position & (lane->bytes - 1)) / sizeof *buffer;
	lane->position_bias = position - (uintptr_t)lane->cursor;
}

bool lane_init(struct lane *lane, struct wire_header *header, char *const *extents, uint32_t index)
{
	*lane = (struct lane){
		.ticket = UINT64_MAX,
		.header = header,
		.positions = (struct wire_lane *)extents[index / WIRE_EXTENT_LANES] + index % WIRE_EXTENT_LANES,
		.bytes = wire_lane_bytes(index),
		.extents = extents,
		.index = index,
		.staging = lane->staging,
	};
	uint64_t head = lane->positions->head;
	uint64_t *buffer = find_buffer(lane, wire_buffer_at(lane->positions, index, head));
	if (!buffer)
		return false;
	move_to(lane, buffer, head);
	lane->fresh_end = index && !head ? lane->bytes : 0;
	return true;
}

bool lane_init_fifo(struct lane *lane, struct fifo *fifo, uint32_t index)
{
	uint64_t *staging = lane->staging ?: system_allocate_for_good(FIFO_PIECE_WORDS * sizeof *staging);
	*lane = (struct lane){ staging,      staging,        .header = &fifo->window.header,
			       .fifo = fifo, .index = index, .staging = staging };
	return staging != NULL;
}

void lane_commit(struct lane *lane, uint64_t *end)
{
	if (lane->fifo)
		fifo_send(lane->fifo, lane->index, lane->staging, end - lane->staging);
	else
		lane_commit_quickly(lane, end);
}

void lane_wake_collector(struct wire_header *header)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (header->asleep && atomic_exchange(&header->asleep, 0))
		system_wake(&header->asleep);
}

void lane_note_large(const struct lane *lane)
{
	if (lane->header->wants_large && atomic_exchange(&lane->header->wants_large, false))
		lane_wake_collector(lane->header);
}

static bool wait_for_tail(struct lane *lane, uint64_t wanted)
{
	struct wire_header *header = lane->header;
	uint32_t progress = header->progress;
	uint64_t stalled_ms = 0, then_ms = system_time_ms();
	lane->positions->wake_at_tail = wanted;
	while (wire_is_open(header)) {
		lane->positions->waiting = 1;
		if (lane->positions->tail >= wanted) {
			lane->positions->waiting = 0;
			return true;
		}
		lane_wake_collector(header);
		system_wait(&lane->positions->waiting, 1, WAIT_STEP_MS);
		/* A long gap is time for which we were stopped ourselves, perhaps along with the collector. */
		uint64_t now_ms = system_time_ms();
		stalled_ms = progress == header->progress ? stalled_ms + MIN(now_ms - then_ms, 10 * WAIT_STEP_MS) : 0;
		progress = header->progress;
		then_ms = now_ms;
		if (stalled_ms > WIRE_STALL_SECONDS * 1000)
			header->stop_cause = WIRE_STOP_STALLED;
	}
	return false;
}

/* Once it has to sleep, it sleeps until half the lane is free, so as not to wake for every record. */
static bool wait_for_free_bytes(struct lane *lane, size_t bytes)
{
	uint64_t head = lane_position(lane);
	if (head + bytes <= lane->fresh_end || head - lane->positions->tail + bytes <= lane->bytes)
		return true;
	lane->has_been_full = true;
	return wait_for_tail(lane, head + MAX(bytes, lane->bytes / 2) - lane->bytes);
}

/* Most of a large lane is for when the collector falls behind. Until then those pages need not be touched. */
static bool should_wrap_early(const struct lane *lane, size_t to_end)
{
	return lane->bytes - to_end >= SHORT_LAP_BYTES && !lane->has_been_full &&
	       lane_position(lane) - lane->positions->tail <= SMALL_BACKLOG_BYTES;
}

/* Gives a buffer from the pool and its id, or NULL if the lane is to stay in its own. It sleeps while neither would
 * have room. */
static uint64_t *choose_buffer(struct lane *lane, uint64_t lap_start, uint32_t *id)
{
	for (uint64_t head = lane_position(lane), tail;;) {
		tail = lane->positions->tail;
		bool is_low = false, may_go_on = lap_start + lane->bytes - tail <= wire_most_backlog_bytes(lane->index);
		*id = may_go_on ? wire_buffer_take(wire_buffer_pool_in(lane->extents[0]), &is_low) : 0;
		uint64_t *buffer = *id ? find_buffer(lane, *id) : NULL;
		if (is_low)
			lane_wake_collector(lane->header);
		if (buffer || head - tail <= lane->bytes || !wait_for_tail(lane, tail + (head - tail) / 2))
			return buffer;
	}
}

static bool begin_lap(struct lane *lane, size_t to_end)
{
	if (!wait_for_free_bytes(lane, to_end))
		return false;
	uint64_t start = lane_position(lane) + to_end, *buffer = lane->words;
	if (lane->index) {
		uint32_t id;
		uint64_t *fresh = choose_buffer(lane, start, &id);
		if (!wire_is_open(lane->header))
			return false;
		buffer = fresh ?: buffer;
		lane->fresh_end = fresh ? start + lane->bytes : 0;
		lane->positions->buffers[wire_lap_slot(start)] =
			fresh ? id : wire_buffer_at(lane->positions, lane->index, start - 1);
	}
	*lane->cursor = wire_head(WIRE_WRAP, 0, 0);
	move_to(lane, buffer, start);
	lane_commit(lane, lane->cursor);
	return true;
}

bool lane_make_room(struct lane *lane, size_t words)
{
	/* The ticket before the record, and the wrap that may follow it. */
	size_t bytes = (words + 2) * sizeof *lane->words;
	if (!wire_is_open(lane->header))
		return false;
	if (lane->fifo)
		return true;
	size_t to_end = lane->bytes - (lane->cursor - lane->words) * sizeof *lane->words;
	if (to_end < bytes || should_wrap_early(lane, to_end)) {
		if (!begin_lap(lane, to_end))
			return false;
		to_end = lane->bytes;
	}
	size_t granted = lane->fresh_end ? to_end : MIN(to_end, MAX(bytes, MIN(CHECKPOINT_BYTES, lane->bytes / 8)));
	if (!wait_for_free_bytes(lane, granted))
		return false;
	/* A lane that has only one buffer can hold little. */
	size_t wake_bytes = lane->fresh_end ? wire_wake_backlog_bytes(lane->index) : lane->bytes / 4;
	if (lane_position(lane) - lane->positions->tail >= wake_bytes)
		lane_wake_collector(lane->header);
	lane->limit = lane->cursor + granted / sizeof *lane->words - 1 - LANE_USUAL_WORDS;
	return true;
}

bool lane_wait_until_drained(struct lane *lane)
{
	return lane->fifo ? fifo_flush(lane->fifo, true) : wait_for_tail(lane, lane_position(lane));
}
