/* If one event happens before another on a different thread, it has the lower ticket and was sent first. So the heads
 * are read twice: whatever a record under the first reading depends on is under the second. */
#include "collector/drain/merge.h"

#include <stdlib.h>

#include "common/base/thread_pool.h"

/* Keeps the ticks regular, and frees room for a waiting thread early. */
enum { ROUND_BYTES_PER_LANE = 128 << 10 };

void merge_deinit(struct merge *merge)
{
	replay_log_destroy(merge->replay);
	for (size_t i = 0; i < merge->lanes.count; i++)
		free(merge->lanes.items[i].buffers);
	free(merge->lanes.items);
	free(merge->queue.items);
	mixing_thread_deinit(&merge->mixing);
	mixer_deinit(&merge->mixer);
	mix_deinit(&merge->mix);
}

static void add_new_lanes(struct merge *merge)
{
	uint32_t count = merge->file->header->lane_count;
	count = MIN(count, merge->file->extent_count * WIRE_EXTENT_LANES);
	while (merge->lanes.count < count) {
		uint32_t index = merge->lanes.count;
		*ARRAY_APPEND(&merge->lanes) = (struct lane_reader){ .positions = shared_file_lane(merge->file, index),
								     .buffers = lane_buffers_create(merge->file, index),
								     .length = wire_lane_bytes(index),
								     .thread = ledger_thread(merge->ledger, index),
								     .index = index };
	}
}

/* Acquiring is not enough for the last look before a sleep, which must come after the store to `asleep`. */
static uint64_t read_head(struct merge *merge, const struct lane_reader *lane)
{
	uint64_t head = atomic_load(&lane->positions->head);
	if (head == lane->tail ||
	    (head - lane->tail <= wire_most_backlog_bytes(lane->index) && head % sizeof(uint64_t) == 0 &&
	     (!lane->index || lane_buffers_follow(lane->buffers, merge->file, lane->index, head))))
		return head;
	merge->malformed = true;
	return lane->tail;
}

static void queue_lanes(struct merge *merge)
{
	add_new_lanes(merge);
	for (size_t i = 0; i < merge->lanes.count; i++)
		merge->lanes.items[i].safe_head = read_head(merge, &merge->lanes.items[i]);
	add_new_lanes(merge);
	merge->queue.count = 0;
	for (size_t i = 0; i < merge->lanes.count; i++) {
		struct lane_reader *lane = &merge->lanes.items[i];
		lane->seen_head = read_head(merge, lane);
		lane->pause = MIN(lane->safe_head, lane->tail + ROUND_BYTES_PER_LANE);
		merge->malformed |= lane->seen_head < lane->safe_head;
		lane_reader_find_record(lane);
		if (lane_reader_has_record(lane))
			*ARRAY_APPEND(&merge->queue) = lane;
	}
}

static void publish_tail(struct merge *merge, struct lane_reader *lane, uint64_t tail)
{
	if (tail == lane->published_tail)
		return;
	merge->malformed |= tail > lane->seen_head;
	if (lane->index && !merge->malformed)
		lane_buffers_release(lane->buffers, merge->file, lane->published_tail, tail);
	merge->taken_bytes += tail - lane->published_tail;
	lane->positions->tail = lane->published_tail = tail;
	if (lane->positions->waiting && tail >= lane->positions->wake_at_tail)
		futex_clear_and_wake(&lane->positions->waiting);
}

static void take_run(struct merge *merge, struct lane_reader *lane)
{
	const uint64_t *start = lane_reader_word(lane, lane->tail);
	size_t available = MIN(lane->safe_head - lane->tail, lane_reader_bytes_to_end(lane, lane->tail));
	struct record_stream stream = { lane->thread, start, .end = start + available / sizeof *start };
	if (!ledger_take(merge->ledger, &stream, start + MIN(available, lane->pause - lane->tail) / sizeof *start) ||
	    stream.pos == start) {
		merge->malformed = true;
		return;
	}
	if (UNLIKELY(merge->replay))
		replay_log_take(merge->replay, lane->index, start, stream.pos);
	mixer_note_run(&merge->mixer, stream.pos - start);
	lane->tail += (stream.pos - start) * sizeof *start;
	lane_reader_find_record(lane);
}

/* The ledger has checked the mix. */
static void replay_mix(struct replay_log *replay, const uint64_t *pos, const uint64_t *end)
{
	while (pos < end) {
		uint32_t lane = wire_head_value(*pos++);
		const uint64_t *start = pos;
		while (pos < end && wire_head_op(*pos) != WIRE_TICKET)
			pos += 1 + wire_head_more_words(*pos);
		replay_log_take(replay, lane, start, pos);
	}
}

/* Tails move after each mix, so that threads refill their lanes while the rest of the round is taken. */
static void take_mix(struct merge *merge, const struct mix *mix)
{
	struct record_stream stream = { .pos = mix->words.items,
					.end = mix->words.items + mix->words.count,
					.is_mixed = true };
	if (merge->malformed || !ledger_take(merge->ledger, &stream, stream.end)) {
		merge->malformed = true;
		return;
	}
	if (UNLIKELY(merge->replay))
		replay_mix(merge->replay, mix->words.items, stream.end);
	many_cores_note_mix(&merge->cores, mix->lane_changes, mix->words.count);
	for (size_t i = 0; i < merge->queue.count; i++)
		publish_tail(merge, merge->queue.items[i], mix->tails.items[i]);
}

static void take_mixes(struct merge *merge, size_t left_bytes)
{
	if (many_cores_wants_thread(&merge->cores, left_bytes) &&
	    mixing_thread_begin(&merge->mixing, &merge->mixer, &merge->queue)) {
		for (const struct mix *mix; (mix = mixing_thread_next(&merge->mixing));)
			take_mix(merge, mix);
	} else {
		while (!merge->malformed && mixer_mix(&merge->mixer, &merge->queue, &merge->mix))
			take_mix(merge, &merge->mix);
	}
}

/* Drops the lanes that have no record left, and returns how many bytes the round may yet take from the others. */
static size_t trim_queue(lane_queue *queue)
{
	size_t kept = 0, bytes = 0;
	for (size_t i = 0; i < queue->count; i++) {
		struct lane_reader *lane = queue->items[i];
		bytes += lane->pause - MIN(lane->tail, lane->pause);
		if (lane_reader_has_record(lane))
			queue->items[kept++] = lane;
	}
	queue->count = kept;
	return bytes;
}

static void take_in_order(struct merge *merge)
{
	while (!merge->malformed) {
		if (mixer_pays(&merge->mixer, &merge->queue))
			take_mixes(merge, trim_queue(&merge->queue));
		struct lane_reader *lane = lane_queue_earliest(&merge->queue);
		if (!lane || merge->malformed)
			return;
		if (lane->tail >= lane->pause) {
			trim_queue(&merge->queue);
			merge->has_backlog = lane->tail < lane->safe_head || merge->queue.count > 1;
			return;
		}
		take_run(merge, lane);
		if (!lane_reader_has_record(lane))
			trim_queue(&merge->queue);
	}
}

size_t merge_round(struct merge *merge)
{
	if (merge->file->header->roll_call)
		merge->file->header->roll_call = 0;
	if (merge->malformed)
		return 0;
	merge->ledger->chunks.is_behind =
		merge->has_backlog || many_cores_wants_thread(&merge->cores, merge->taken_bytes);
	merge->has_backlog = false;
	merge->taken_bytes = 0;
	queue_lanes(merge);
	ledger_update_generated_code(merge->ledger, false);
	take_in_order(merge);
	ledger_settle(merge->ledger);
	module_files_forget_view(&merge->ledger->module_files);
	for (size_t i = 0; i < merge->lanes.count; i++)
		publish_tail(merge, &merge->lanes.items[i], merge->lanes.items[i].tail);
	if (merge->taken_bytes)
		merge->file->header->progress++;
	many_cores_choose_tickets(&merge->cores, merge->file->header, merge->ledger->now_ms);
	return merge->taken_bytes;
}

void merge_set_goal(struct merge *merge)
{
	add_new_lanes(merge);
	for (size_t i = 0; i < merge->lanes.count; i++)
		merge->lanes.items[i].goal = read_head(merge, &merge->lanes.items[i]);
}

bool merge_reached_goal(const struct merge *merge)
{
	for (size_t i = 0; i < merge->lanes.count && !merge->malformed; i++)
		if (merge->lanes.items[i].tail < merge->lanes.items[i].goal &&
		    merge->lanes.items[i].tail < merge->lanes.items[i].positions->head)
			return false;
	return true;
}

bool merge_is_wanted(struct merge *merge)
{
	add_new_lanes(merge);
	for (size_t i = 0; i < merge->lanes.count; i++) {
		const struct lane_reader *lane = &merge->lanes.items[i];
		uint64_t backlog = read_head(merge, lane) - lane->tail;
		if (backlog >= wire_wake_backlog_bytes(lane->index) || (backlog && lane->positions->waiting))
			return true;
	}
	return false;
}
