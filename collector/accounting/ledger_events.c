/* Takes any allocation or free, whatever the recording is like. The usual ones have a quicker way, in
 * ledger_quick.c, which must leave the same accounts. */
#include <string.h>

#include "collector/accounting/ledger_records.h"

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
ALWAYS_INLINE void note_free(struct ledger *ledger, const struct block *block, uint64_t address)
{
	bool temporary = ledger->latest_blocks.items[block_lane(block)] == address;
	uint32_t age_ms = ledger->births.now - block->birth;
	if (UNLIKELY(block->birth < ledger->births.recent)) {
		note_old_block_freed(ledger, block);
		age_ms = 0;
	}
	event_queue_add(&ledger->events, EVENT_TYPE_FREE + temporary, block->info, age_ms);
	if (ledger->filter)
		wire_filter_count(ledger->filter, wire_filter_slot(address), -1);
	if (ledger->figures.is_on)
		script_figures_note_free(&ledger->figures, block);
}

static void release_block(struct ledger *ledger, struct block *block)
{
	block_table_remove(&ledger->blocks, block);
	note_free(ledger, block, block_address(block));
}

static void note_unrecorded_free(struct ledger *ledger)
{
	if (!ledger->has_paused)
		older_frees_note_unrecorded(&ledger->older, 0, false);
}

static NOINLINE void release_slowly(struct ledger *ledger, uint64_t address)
{
	struct block *block = block_table_find(&ledger->blocks, address);
	if (block)
		release_block(ledger, block);
	else
		note_unrecorded_free(ledger);
}

/* An allocator's realloc may call its free, which leaves nothing to release when the realloc returns. */
ALWAYS_INLINE void note_free_within_realloc(struct ledger_thread *thread, uint64_t address)
{
	if (UNLIKELY(address == thread->releasing_block))
		thread->releasing_block = 0;
}

static bool take_displaced(struct ledger *ledger, uint64_t address)
{
	for (size_t i = ledger->displaced.count; i-- > 0;) {
		if (ledger->displaced.items[i] == address) {
			ledger->displaced.items[i] = ledger->displaced.items[--ledger->displaced.count];
			return true;
		}
	}
	return false;
}

static NOINLINE void add_displaced(struct ledger *ledger, uint64_t address)
{
	take_displaced(ledger, address);
	*ARRAY_APPEND(&ledger->displaced) = address;
}

/* The lane goes on to the realloc of `address`. One that is unfinished may be resumed later, or was jumped out of. */
static void displace_release(struct ledger *ledger, const struct ledger_thread *thread, uint64_t address)
{
	if (UNLIKELY(thread->releasing_block) && thread->releasing_block != address)
		add_displaced(ledger, thread->releasing_block);
}

/* Whether a realloc that began elsewhere has yet to release the block at this address. */
static bool take_over_release(struct ledger *ledger, uint64_t address)
{
	bool is_displaced = take_displaced(ledger, address);
	struct ledger_thread *resizer = NULL;
	for (size_t i = 0; i < ledger->threads.count; i++) {
		struct ledger_thread *other = ledger->threads.items[i];
		/* The address has been reused, so a realloc that has it now is another. */
		if (other->moving_bytes && other->moving_address == address) {
			other->moving_bytes = 0;
			return false;
		}
		if (other->releasing_block == address)
			resizer = other;
	}
	if (resizer)
		resizer->releasing_block = 0;
	return resizer || is_displaced;
}

static NOINLINE void resume_release(struct ledger *ledger, struct ledger_thread *thread, uint64_t address)
{
	displace_release(ledger, thread, address);
	thread->releasing_block = address && take_over_release(ledger, address) ? address : 0;
	thread->releases_unrecorded = false;
}

static void begin_release(struct ledger *ledger, struct ledger_thread *thread, uint64_t address)
{
	displace_release(ledger, thread, address);
	thread->releases_unrecorded = !block_home_try_find(block_table_home(&ledger->blocks, address), address) &&
				      !block_table_find(&ledger->blocks, address);
	thread->releasing_block = thread->releases_unrecorded ? 0 : address;
}

/* After an attach, a free or a realloc gives the block's size, in case the block is older than the recording. */
static void take_sized_release(struct ledger *ledger, struct ledger_thread *thread, enum wire_op op, uint64_t address,
			       uint64_t size)
{
	struct block *block = block_table_find(&ledger->blocks, address);
	if (op == WIRE_RELEASE_BEGIN) {
		displace_release(ledger, thread, address);
		thread->releasing_block = block ? address : 0;
	} else if (block) {
		note_free_within_realloc(thread, address);
		release_block(ledger, block);
	}
	/* A hook within a hook reports the same free twice. */
	if (!block && address != thread->latest_sized_free && !ledger->has_paused)
		older_frees_note_unrecorded(&ledger->older, size, false);
	thread->latest_sized_free = address;
}

ALWAYS_INLINE void release(struct ledger *ledger, uint64_t address)
{
	const struct block *block = block_table_try_take(&ledger->blocks, address);
	if (LIKELY(block))
		note_free(ledger, block, address);
	else
		release_slowly(ledger, address);
}

static NOINLINE void finish_release(struct ledger *ledger, struct ledger_thread *thread, bool released)
{
	if (released && thread->releasing_block)
		release(ledger, thread->releasing_block);
	else if (released && thread->releases_unrecorded)
		note_unrecorded_free(ledger);
	thread->releasing_block = thread->moving_bytes = 0;
	thread->releases_unrecorded = false;
}

/* A live block's address is handed out again: a realloc that has not yet returned let go of it, or a free went unseen.
 */
static void make_way(struct ledger *ledger, struct block *block)
{
	uint64_t address = block_address(block);
	bool is_displaced = take_displaced(ledger, address);
	size_t i = 0;
	while (i < ledger->threads.count && ledger->threads.items[i]->releasing_block != address)
		i++;
	if (i < ledger->threads.count) {
		struct ledger_thread *resizer = ledger->threads.items[i];
		resizer->releasing_block = 0;
		resizer->moving_address = address;
		resizer->moving_bytes = ledger_block_bytes(ledger, block);
	} else if (!is_displaced) {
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
			    uint32_t trace, enum wire_op op)
{
	uint32_t index = find_info(ledger, thread, size, trace, op);
	struct block *block = block_table_try_add(&ledger->blocks, address);
	if (UNLIKELY(!block))
		block = add_block_slowly(ledger, address);
	*block = (struct block){ block_key(address, thread->first_lane), index, ledger->births.now };
	ledger->latest_blocks.items[thread->first_lane] = ledger->filter ? 0 : address;
	event_queue_add(&ledger->events, EVENT_TYPE_ALLOCATION, index, 0);
	if (ledger->figures.is_on)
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

static NOINLINE bool take_with_frames(struct ledger *ledger, struct ledger_thread *thread, uint64_t head,
				      const uint64_t *words)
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
	allocate(ledger, thread, address, size, trace, op);
	return true;
}

ALWAYS_INLINE bool take_numbered(struct ledger *ledger, struct ledger_thread *thread, uint64_t address, uint64_t word)
{
	if (UNLIKELY(!address) || UNLIKELY(wire_numbered_stack(word) >= thread->numbers.count))
		return false;
	struct numbered_stack *stack = &thread->numbers.items[wire_numbered_stack(word)];
	if (stack->version != thread->numbers.version &&
	    !stack_numbers_update(&thread->numbers, stack, thread->script, &ledger->scripts, &ledger->stacks))
		return false;
	if (wire_numbered_op(word) >= WIRE_REALLOC) {
		if (wire_numbered_op(word) != WIRE_REALLOC)
			return false;
		finish_release(ledger, thread, true);
	}
	allocate(ledger, thread, address, wire_numbered_size(word), stack->trace, wire_numbered_op(word));
	return true;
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
static bool take_other(struct ledger *ledger, struct ledger_thread *thread, uint64_t head, const uint64_t *words)
{
	enum wire_op op = wire_head_op(head);
	if (LIKELY(op <= WIRE_REMAP))
		return take_with_frames(ledger, thread, head, words);
	if (UNLIKELY(head == wire_head(WIRE_RELEASE_BEGIN, 1, 0)))
		resume_release(ledger, thread, wire_head_value(READ_WORD(words)));
	else if (op == WIRE_FREE || (op == WIRE_RELEASE_BEGIN && wire_head_more_words(head)))
		take_sized_release(ledger, thread, op, wire_head_value(head), READ_WORD(words));
	else if (op == WIRE_RELEASE_BEGIN)
		begin_release(ledger, thread, wire_head_value(head));
	else if (op == WIRE_RELEASE_END)
		finish_release(ledger, thread, wire_head_value(head));
	else
		return take_metadata(ledger, thread, head, words);
	return true;
}

bool ledger_take_record(struct ledger *ledger, struct record_stream *stream)
{
	const uint64_t *pos = stream->pos;
	uint64_t head = READ_WORD(pos++);
	size_t count = wire_head_more_words(head);
	if (UNLIKELY(count > (size_t)(stream->end - pos)))
		return false;
	stream->pos = pos + count;
	if (head_is(head, WIRE_NUMBERED, 1))
		return take_numbered(ledger, stream->thread, wire_head_value(head), READ_WORD(pos));
	if (!head_is(head, WIRE_FREE, 0))
		return take_other(ledger, stream->thread, head, pos);
	note_free_within_realloc(stream->thread, wire_head_value(head));
	release(ledger, wire_head_value(head));
	return true;
}
