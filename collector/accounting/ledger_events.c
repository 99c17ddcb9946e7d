/* The collector's hot path: allocations and frees.
 *
 * Most of it is inline in one loop, which is compiled twice. Where `is_plain` is true, the recording is
 * neither sampled nor of Ruby. What is rare is out of line, so that the loop keeps its values in registers. */
#include <string.h>

#include "collector/accounting/ledger.h"

enum {
	/* Once a table outgrows the cache, what later records need of it is fetched early. Buckets are fetched one for
	 * each record, so that waiting overlaps working. An info takes two loads in a row, which only a batch hides. */
	BUCKETS_AHEAD_WORDS = 32,
	BATCH_WORDS = 192,
	CACHED_BUCKETS = 1 << 12,
	CACHED_INFOS = 1 << 15,
	/* The lane's words come from another core's cache. */
	PREFETCH_WORDS = 128,
};

/* The process can change its lanes at any time, so each word is read once. */
#define READ_WORD(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)

static void uncount_sample(struct ledger *ledger, uint64_t address)
{
	_Atomic uint8_t *count = &ledger->filter[wire_filter_slot(address)];
	for (uint8_t seen = *count; seen && seen != UINT8_MAX && !atomic_compare_exchange_weak(count, &seen, seen - 1);)
		;
}

void ledger_settle(struct ledger *ledger)
{
	event_queue_count(&ledger->events, &ledger->infos, &ledger->live_bytes, &ledger->highest_bytes);
}

/* For a block whose age does not follow from a subtraction. This counts the age itself. */
static NOINLINE void note_old_block_freed(struct ledger *ledger, const struct block *block)
{
	struct birth birth = birth_clock_decode(&ledger->births, block->birth);
	if (birth.epoch < ledger->births.epoch_starts.count)
		older_frees_note_outlived(&ledger->older, ledger->infos.details[block->info].id, birth.epoch);
	info_table_add_age(&ledger->infos, ledger->infos.items[block->info].trace, ledger->now_ms - birth.ms,
			   info_table_estimate(&ledger->infos, block->info).weight);
}

/* The block has just left the table. */
ALWAYS_INLINE void note_free(struct ledger *ledger, const struct block *block, uint64_t address, bool is_plain)
{
	bool temporary = ledger->latest_blocks.items[block_lane(block)] == address;
	uint32_t age_ms = ledger->births.now - block->birth;
	if (UNLIKELY(block->birth < ledger->births.recent)) {
		note_old_block_freed(ledger, block);
		age_ms = 0;
	}
	event_queue_add(&ledger->events, EVENT_TYPE_FREE + temporary, block->info, age_ms);
	if (!is_plain && ledger->filter)
		uncount_sample(ledger, address);
	if (!is_plain && ledger->figures.is_on)
		script_figures_note_free(&ledger->figures, block);
}

static void release_block(struct ledger *ledger, struct block *block)
{
	block_table_remove(&ledger->blocks, block);
	note_free(ledger, block, block_address(block), false);
}

static NOINLINE void release_slowly(struct ledger *ledger, uint64_t address)
{
	struct block *block = block_table_find(&ledger->blocks, address);
	if (block)
		release_block(ledger, block);
	else if (!ledger->has_paused)
		older_frees_note_unrecorded(&ledger->older, 0, false);
}

/* After an attach, a free or a realloc gives the block's size, in case the block is older than the recording. */
static void take_sized_release(struct ledger *ledger, struct ledger_thread *thread, enum wire_op op, uint64_t address,
			       uint64_t size)
{
	struct block *block = block_table_find(&ledger->blocks, address);
	if (op == WIRE_RELEASE_BEGIN)
		thread->releasing_block = block ? address : 0;
	else if (block)
		release_block(ledger, block);
	/* A hook within a hook reports the same free twice. */
	if (!block && address != thread->latest_sized_free && !ledger->has_paused)
		older_frees_note_unrecorded(&ledger->older, size, false);
	thread->latest_sized_free = address;
}

ALWAYS_INLINE void release(struct ledger *ledger, uint64_t address, bool is_plain)
{
	const struct block *block = block_table_try_take(&ledger->blocks, address);
	if (LIKELY(block))
		note_free(ledger, block, address, is_plain);
	else
		release_slowly(ledger, address);
}

static NOINLINE void finish_release(struct ledger *ledger, struct ledger_thread *thread, bool released)
{
	if (released && thread->releasing_block)
		release(ledger, thread->releasing_block, false);
	thread->releasing_block = thread->moving_bytes = 0;
}

/* A live block's address is handed out again: a realloc that has not yet returned let go of it, or a free went unseen.
 */
static void make_way(struct ledger *ledger, struct block *block)
{
	uint64_t address = block_address(block);
	size_t i = 0;
	while (i < ledger->threads.count && ledger->threads.items[i]->releasing_block != address)
		i++;
	if (i < ledger->threads.count) {
		struct ledger_thread *resizer = ledger->threads.items[i];
		resizer->releasing_block = 0;
		resizer->moving_address = address;
		resizer->moving_bytes = ledger_block_bytes(ledger, block);
	} else {
		ledger->unseen_frees++;
	}
	release_block(ledger, block);
}

static NOINLINE struct block *add_block_slowly(struct ledger *ledger, uint64_t address)
{
	struct block *block = block_table_find(&ledger->blocks, address);
	if (block)
		make_way(ledger, block);
	return block_table_add(&ledger->blocks, address);
}

ALWAYS_INLINE uint32_t find_info(struct ledger *ledger, const struct ledger_thread *thread, uint64_t size,
				 uint32_t trace, enum wire_op op)
{
	uint64_t key = size | thread->name_key;
	uint32_t index = *info_table_head(&ledger->infos, key, trace);
	const struct info *info = &ledger->infos.items[index];
	return LIKELY(info->key == key) && LIKELY(info->trace == trace)
		       ? index
		       : info_table_index(&ledger->infos, key, trace, op);
}

ALWAYS_INLINE void allocate(struct ledger *ledger, struct ledger_thread *thread, uint64_t address, uint64_t size,
			    uint32_t trace, enum wire_op op, bool is_plain)
{
	uint32_t index = find_info(ledger, thread, size, trace, op);
	struct block *block = block_table_try_add(&ledger->blocks, address);
	if (UNLIKELY(!block))
		block = add_block_slowly(ledger, address);
	*block = (struct block){ block_key(address, thread->first_lane), index, ledger->births.now };
	ledger->latest_blocks.items[thread->first_lane] = !is_plain && ledger->filter ? 0 : address;
	event_queue_add(&ledger->events, EVENT_TYPE_ALLOCATION, index, 0);
	if (!is_plain && ledger->figures.is_on)
		script_figures_note_allocation(&ledger->figures, block);
}

static NOINLINE void map(struct ledger *ledger, struct ledger_thread *thread, enum wire_op op, uint64_t address,
			 uint64_t bytes, uint32_t trace)
{
	ledger_settle(ledger);
	if (op == WIRE_REMAP)
		thread->moving_bytes = 0;
	if (op == WIRE_MAP || thread->remapping_trace)
		mapping_table_add(&ledger->mappings, address, bytes, trace);
	else
		mapping_table_remove(&ledger->mappings, address, bytes);
}

ALWAYS_INLINE bool take_with_frames(struct ledger *ledger, struct ledger_thread *thread, uint64_t head,
				    const uint64_t *words, bool is_plain)
{
	size_t count = wire_head_more_words(head);
	uint64_t address = wire_head_value(head);
	if (UNLIKELY(!count || !address))
		return false;
	uint64_t allocation = READ_WORD(words), size = wire_allocation_size(allocation);
	size_t depth = wire_allocation_kept_frames(allocation);
	if (UNLIKELY(depth > thread->depth || depth + count - 1 > WIRE_MAX_FRAMES))
		return false;
	uint32_t trace = thread->traces[depth];
	if (UNLIKELY(thread->script)) {
		trace = script_stack_splice(thread->script, &ledger->scripts, &ledger->stacks, thread->traces, depth,
					    words + 1, count - 1);
		depth += count - 1;
	} else {
		while (--count)
			thread->traces[++depth] = trace =
				stack_table_extend(&ledger->stacks, trace, READ_WORD(&words[count]));
	}
	thread->depth = depth;

	enum wire_op op = wire_head_op(head);
	if (UNLIKELY(op >= WIRE_REALLOC)) {
		if (op != WIRE_REALLOC) {
			map(ledger, thread, op, address, size, trace);
			return true;
		}
		finish_release(ledger, thread, true);
	}
	allocate(ledger, thread, address, size, trace, op, is_plain);
	return true;
}

/* A block that is freed by the very next record need not enter the table. */
ALWAYS_INLINE void allocate_and_free(struct ledger *ledger, struct ledger_thread *thread, uint64_t address,
				     uint64_t size, uint32_t trace, enum wire_op op)
{
	uint32_t index = find_info(ledger, thread, size, trace, op);
	ledger->latest_blocks.items[thread->first_lane] = address;
	event_queue_add(&ledger->events, EVENT_TYPE_ALLOCATION, index, 0);
	event_queue_add(&ledger->events, EVENT_TYPE_TEMPORARY_FREE, index, 0);
}

/* `pos` is just past the head. Returns the next record, or NULL. */
ALWAYS_INLINE const uint64_t *take_numbered(struct ledger *ledger, struct ledger_thread *thread, uint64_t address,
					    const uint64_t *pos, const uint64_t *end, bool is_plain)
{
	if (UNLIKELY(pos == end) || UNLIKELY(!address))
		return NULL;
	uint64_t word = READ_WORD(pos++);
	if (UNLIKELY(wire_numbered_stack(word) >= thread->numbers.count))
		return NULL;
	struct numbered_stack *stack = &thread->numbers.items[wire_numbered_stack(word)];
	if (UNLIKELY(stack->script_id != thread->script_id) &&
	    !numbered_stack_update(stack, thread->script, &ledger->scripts, &ledger->stacks))
		return NULL;
	if (UNLIKELY(wire_numbered_op(word) >= WIRE_REALLOC)) {
		if (wire_numbered_op(word) != WIRE_REALLOC)
			return NULL;
		finish_release(ledger, thread, true);
	}
	if (is_plain && LIKELY(pos < end) && READ_WORD(pos) == wire_head(WIRE_FREE, 0, address) &&
	    LIKELY(block_home_lacks(block_table_home(&ledger->blocks, address)))) {
		allocate_and_free(ledger, thread, address, wire_numbered_size(word), stack->trace,
				  wire_numbered_op(word));
		return pos + 1;
	}
	allocate(ledger, thread, address, wire_numbered_size(word), stack->trace, wire_numbered_op(word), is_plain);
	return pos;
}

static bool take_metadata(struct ledger *ledger, struct ledger_thread *thread, uint64_t head, const uint64_t *words)
{
	/* These come often, and write nothing that must follow the events before them. */
	enum wire_op op = wire_head_op(head);
	if (op != WIRE_SCRIPT_FRAME && op != WIRE_SCRIPT_DEPTH && op != WIRE_NUMBER_STACK)
		ledger_settle(ledger);
	return ledger_take_metadata(ledger, thread, head, words);
}

/* Takes a whole record of any type but a free without a size, a numbered allocation, a ticket or a wrap. */
static NOINLINE bool take_other(struct ledger *ledger, struct ledger_thread *thread, uint64_t head,
				const uint64_t *words)
{
	enum wire_op op = wire_head_op(head);
	if (LIKELY(op <= WIRE_REMAP))
		return take_with_frames(ledger, thread, head, words, false);
	if (op == WIRE_FREE || (op == WIRE_RELEASE_BEGIN && wire_head_more_words(head)))
		take_sized_release(ledger, thread, op, wire_head_value(head), READ_WORD(words));
	else if (op == WIRE_RELEASE_BEGIN)
		thread->releasing_block = wire_head_value(head);
	else if (op == WIRE_RELEASE_END)
		finish_release(ledger, thread, wire_head_value(head));
	else
		return take_metadata(ledger, thread, head, words);
	return true;
}

/* Whether a head has this operation and this many more words. */
ALWAYS_INLINE bool head_is(uint64_t head, enum wire_op op, size_t more_words)
{
	return (uint16_t)head == wire_head(op, more_words, 0);
}

ALWAYS_INLINE bool ends_run(uint64_t head)
{
	return wire_head_op(head) == WIRE_TICKET || wire_head_op(head) == WIRE_WRAP;
}

/* This and the next function only warm the cache, so records that are wrong or that change do no harm. */
ALWAYS_INLINE const uint64_t *prefetch_bucket(const struct ledger *ledger, const uint64_t *record, const uint64_t *end)
{
	if (UNLIKELY(record >= end))
		return record;
	uint64_t head = READ_WORD(record);
	const struct block_bucket *bucket = block_table_home(&ledger->blocks, wire_head_value(head)).bucket;
	__builtin_prefetch(bucket, 1);
	__builtin_prefetch(&bucket->blocks[BUCKET_BLOCKS - 1], 1);
	return record + 1 + wire_head_more_words(head);
}

static void prefetch_infos(const struct ledger *ledger, const struct record_stream *stream, const uint64_t *pause)
{
	const struct ledger_thread *thread = stream->thread;
	const uint32_t *heads[BATCH_WORDS / 2];
	size_t count = 0;
	uint64_t head;
	for (const uint64_t *pos = stream->pos; pos + 1 < pause; pos += 1 + wire_head_more_words(head)) {
		if (UNLIKELY(ends_run(head = READ_WORD(pos)))) {
			if (!stream->is_mixed || wire_head_value(head) >= ledger->threads.count)
				break;
			thread = ledger->threads.items[wire_head_value(head)];
		}
		uint64_t word = READ_WORD(pos + 1);
		if (!head_is(head, WIRE_NUMBERED, 1) || wire_numbered_stack(word) >= thread->numbers.count)
			continue;
		heads[count] = info_table_head(&ledger->infos, wire_numbered_size(word) | thread->name_key,
					       thread->numbers.items[wire_numbered_stack(word)].trace);
		__builtin_prefetch(heads[count++]);
	}
	/* Loads that nothing waits for. Measured, prefetches this close together mostly have no effect. */
	for (size_t i = 0; i < count; i++)
		(void)*(volatile const uint64_t *)&ledger->infos.items[*heads[i]].key;
}

enum take_result { TAKE_MALFORMED, TAKE_ENDED_RUN, TAKE_PAUSED };

ALWAYS_INLINE enum take_result take_records(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause,
					    bool is_plain, bool prefetches)
{
	struct ledger_thread *thread = stream->thread;
	const uint64_t *pos = stream->pos, *end = stream->end, *ahead = MAX(pos, stream->prefetched);
	while (prefetches && ahead < end && ahead - pos < BUCKETS_AHEAD_WORDS)
		ahead = prefetch_bucket(ledger, ahead, end);
	while (pos < pause) {
		uint64_t head = READ_WORD(pos++);
		if (prefetches)
			ahead = prefetch_bucket(ledger, ahead, end);
		if (UNLIKELY(ledger->events.count >= QUEUE_EVENTS))
			ledger_settle(ledger);
		if (head_is(head, WIRE_FREE, 0)) {
			release(ledger, wire_head_value(head), is_plain);
		} else if (LIKELY(head_is(head, WIRE_NUMBERED, 1))) {
			const uint64_t *next = pos + 1;
			__builtin_prefetch(pos + PREFETCH_WORDS);
			if (UNLIKELY(!(pos = take_numbered(ledger, thread, wire_head_value(head), pos, end, is_plain))))
				return TAKE_MALFORMED;
			if (prefetches && pos != next)
				ahead = prefetch_bucket(ledger, ahead, end);
		} else if (ends_run(head)) {
			if (!stream->is_mixed) {
				stream->pos = pos - 1;
				return TAKE_ENDED_RUN;
			}
			if (UNLIKELY(!head_is(head, WIRE_TICKET, 0) || wire_head_value(head) >= ledger->threads.count))
				return TAKE_MALFORMED;
			thread = ledger->threads.items[wire_head_value(head)];
		} else {
			__builtin_prefetch(pos + PREFETCH_WORDS);
			if (wire_head_more_words(head) > (size_t)(end - pos) || !take_other(ledger, thread, head, pos))
				return TAKE_MALFORMED;
			pos += wire_head_more_words(head);
			if (is_plain && UNLIKELY(ledger->figures.is_on))
				break;
		}
	}
	stream->thread = thread;
	stream->pos = pos;
	stream->prefetched = ahead;
	return TAKE_PAUSED;
}

static NOINLINE enum take_result take_any_records(struct ledger *ledger, struct record_stream *stream,
						  const uint64_t *pause, bool prefetches)
{
	return take_records(ledger, stream, pause, false, prefetches);
}

static NOINLINE enum take_result take_plain_records(struct ledger *ledger, struct record_stream *stream,
						    const uint64_t *pause)
{
	return take_records(ledger, stream, pause, true, false);
}

static NOINLINE enum take_result take_plain_records_prefetching(struct ledger *ledger, struct record_stream *stream,
								const uint64_t *pause)
{
	return take_records(ledger, stream, pause, true, true);
}

bool ledger_take(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause)
{
	enum take_result result = TAKE_PAUSED;
	stream->prefetched = stream->pos;
	while (result == TAKE_PAUSED && stream->pos < pause) {
		const uint64_t *batch_end = pause;
		if (ledger->infos.busy_count >= CACHED_INFOS) {
			batch_end = stream->pos + MIN(pause - stream->pos, BATCH_WORDS);
			prefetch_infos(ledger, stream, batch_end);
		}
		bool prefetches = ledger->blocks.mask >= CACHED_BUCKETS;
		if (ledger->filter || ledger->figures.is_on)
			result = take_any_records(ledger, stream, batch_end, prefetches);
		else if (prefetches)
			result = take_plain_records_prefetching(ledger, stream, batch_end);
		else
			result = take_plain_records(ledger, stream, batch_end);
	}
	return result != TAKE_MALFORMED;
}
