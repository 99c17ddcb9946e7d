/* If one event happens before another on a different thread, it has the lower ticket and was sent first. So the heads
 * are read twice: whatever a record under the first reading depends on is under the second. */
#include "collector/drain/merge.h"

#include <stdlib.h>

#include "common/base/thread_pool.h"

/* Keeps the ticks regular, and frees room for a waiting thread early. */
enum { ROUND_BYTES_PER_LANE = 128 << 10 };

enum { POSITION_BITS = 16 };

_Static_assert(WIRE_MAX_LANES <= 1 << POSITION_BITS, "every lane can be in the queue");

void merge_deinit(struct merge *merge)
{
	replay_log_destroy(merge->replay);
	free(merge->lanes.items);
	free(merge->queue.items);
	free(merge->tournament.items);
}

static void add_new_lanes(struct merge *merge)
{
	uint32_t count = merge->file->header->lane_count;
	count = MIN(count, merge->file->extent_count * WIRE_EXTENT_LANES);
	while (merge->lanes.count < count) {
		uint32_t index = merge->lanes.count, extent = index / WIRE_EXTENT_LANES,
			 rank = index % WIRE_EXTENT_LANES;
		char *start = merge->file->bytes + wire_extent_offset(extent);
		*ARRAY_APPEND(&merge->lanes) =
			(struct lane_reader){ .positions = (struct wire_lane *)start + rank,
					      .bytes = start + wire_extent_prefix_bytes(extent, rank),
					      .length = wire_lane_bytes(index),
					      .thread = ledger_thread(merge->ledger, index) };
	}
}

/* Acquiring is not enough for the last look before a sleep, which must come after the store to `asleep`. */
static uint64_t read_head(struct merge *merge, const struct lane_reader *lane)
{
	uint64_t head = atomic_load(&lane->positions->head);
	if (head - lane->tail <= lane->length && head % sizeof(uint64_t) == 0)
		return head;
	merge->malformed = true;
	return lane->tail;
}

ALWAYS_INLINE const uint64_t *word_at_tail(const struct lane_reader *lane)
{
	return (const uint64_t *)(lane->bytes + (lane->tail & (lane->length - 1)));
}

ALWAYS_INLINE size_t bytes_to_end(const struct lane_reader *lane)
{
	return lane->length - (lane->tail & (lane->length - 1));
}

/* Moves past tickets and wraps. Returns whether a record follows. */
ALWAYS_INLINE bool find_record(struct merge *merge, struct lane_reader *lane)
{
	while (lane->tail < lane->seen_head) {
		uint64_t head = __atomic_load_n(word_at_tail(lane), __ATOMIC_RELAXED);
		if (wire_head_op(head) == WIRE_TICKET) {
			lane->ticket = wire_head_value(head);
			lane->tail += sizeof head;
		} else if (wire_head_op(head) == WIRE_WRAP) {
			lane->tail += bytes_to_end(lane);
		} else {
			return true;
		}
	}
	merge->malformed |= lane->tail != lane->seen_head;
	return false;
}

/* A ticket has 48 bits, which leaves room for a position in the queue. */
ALWAYS_INLINE uint64_t entry_of(const struct lane_reader *lane, size_t position)
{
	return lane->ticket << POSITION_BITS | position;
}

static void start_tournament(struct merge *merge)
{
	size_t count = merge->queue.count;
	ARRAY_RESERVE(&merge->tournament, 2 * count);
	uint64_t *tree = merge->tournament.items;
	for (size_t i = 0; i < count; i++)
		tree[count + i] = entry_of(merge->queue.items[i], i);
	for (size_t i = count; i-- > 1;)
		tree[i] = MIN(tree[2 * i], tree[2 * i + 1]);
}

/* Returns the new lowest entry. Unlike a heap, this has no branch that depends on the tickets. */
ALWAYS_INLINE uint64_t replace_entry(uint64_t *tree, size_t leaf, uint64_t entry)
{
	for (; leaf > 1; leaf /= 2) {
		tree[leaf] = entry;
		entry = MIN(entry, tree[leaf ^ 1]);
	}
	return entry;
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
		merge->malformed |= lane->seen_head < lane->safe_head;
		if (find_record(merge, lane))
			*ARRAY_APPEND(&merge->queue) = lane;
	}
	start_tournament(merge);
}

static void take_in_order(struct merge *merge)
{
	uint64_t *tree = merge->tournament.items, lowest = merge->queue.count ? tree[1] : 0;
	for (size_t count = merge->queue.count; count && !merge->malformed;) {
		size_t position = lowest % (1 << POSITION_BITS);
		struct lane_reader *lane = merge->queue.items[position];
		uint64_t pause_at = MIN(lane->safe_head, lane->published_tail + ROUND_BYTES_PER_LANE);
		if (lane->tail >= pause_at) {
			merge->has_backlog = lane->tail < lane->safe_head || count > 1;
			return;
		}
		const uint64_t *pos = word_at_tail(lane);
		size_t available = MIN(lane->safe_head - lane->tail, bytes_to_end(lane));
		const uint64_t *stop = ledger_take(merge->ledger, lane->thread, pos,
						   pos + MIN(available, pause_at - lane->tail) / sizeof *pos,
						   pos + available / sizeof *pos);
		if (!stop || stop == pos) {
			merge->malformed = true;
			return;
		}
		if (UNLIKELY(merge->replay))
			replay_log_take(merge->replay, lane->thread->lane, pos, stop);
		lane->tail += (stop - pos) * sizeof *pos;
		bool has_more = find_record(merge, lane);
		count -= !has_more;
		lowest = replace_entry(tree, merge->queue.count + position,
				       has_more ? entry_of(lane, position) : UINT64_MAX);
	}
}

size_t merge_round(struct merge *merge)
{
	if (merge->file->header->roll_call)
		merge->file->header->roll_call = 0;
	if (merge->malformed)
		return 0;
	merge->ledger->chunks.is_behind = merge->has_backlog;
	merge->has_backlog = false;
	queue_lanes(merge);
	ledger_update_generated_code(merge->ledger, false);
	take_in_order(merge);
	ledger_settle(merge->ledger);
	module_files_forget_maps(&merge->ledger->module_files);
	size_t taken = 0;
	for (size_t i = 0; i < merge->lanes.count; i++) {
		struct lane_reader *lane = &merge->lanes.items[i];
		if (lane->tail == lane->published_tail)
			continue;
		taken += lane->tail - lane->published_tail;
		lane->positions->tail = lane->published_tail = lane->tail;
		if (lane->positions->waiting && lane->tail >= lane->positions->wake_at_tail)
			futex_clear_and_wake(&lane->positions->waiting);
	}
	if (taken)
		merge->file->header->progress++;
	return taken;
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
		if (backlog >= wire_wake_backlog_bytes(lane->length) || (backlog && lane->positions->waiting))
			return true;
	}
	return false;
}
