/* The collector's hot path: allocations and frees. */
#include <string.h>

#include "collector/accounting/ledger.h"

/* A slot of the block table is fetched this many records before it is needed, once the table outgrows the cache. */
enum { PREFETCH_RECORDS = 12, PREFETCH_WORDS = 128, CACHED_SLOTS = 1 << 15 };

/* The process can change its lanes at any time, so each word is read once. */
#define READ_WORD(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)

ALWAYS_INLINE void release(struct ledger *ledger, struct block *block)
{
	uint64_t address = block_address(block);
	struct info *info = &ledger->infos.items[block->info];
	bool temporary = ledger->threads.items[block_lane(block)]->latest_block == address;
	uint32_t age_ms = ledger->now_ms - block->birth_ms;
	info->frees++;
	info->temporary += temporary;
	info->total_age_ms += age_ms;
	info->longest_age_ms = MAX(info->longest_age_ms, age_ms);
	ledger->live_bytes -= info->bytes;
	ledger->chunks.end = event_write_free(ledger->chunks.end, &info->event_id, temporary);
	if (UNLIKELY(ledger->filter)) {
		_Atomic uint8_t *count = &ledger->filter[wire_filter_slot(address)];
		for (uint8_t seen = *count;
		     seen && seen != UINT8_MAX && !atomic_compare_exchange_weak(count, &seen, seen - 1);)
			;
	}
	if (UNLIKELY(ledger->ruby.is_on))
		ruby_figures_note_free(&ledger->ruby, block);
	block_table_remove(&ledger->blocks, block);
}

ALWAYS_INLINE void release_address(struct ledger *ledger, uint64_t address)
{
	struct block *block = block_table_probe(&ledger->blocks, address);
	if (LIKELY(block->key))
		release(ledger, block);
}

static NOINLINE void finish_release(struct ledger *ledger, struct ledger_thread *thread, bool released)
{
	if (released && thread->releasing_block)
		release_address(ledger, thread->releasing_block);
	thread->releasing_block = thread->moving_bytes = 0;
}

/* A live block's address is handed out again: a realloc that has not yet returned let go of it, or a free went unseen.
 */
static NOINLINE struct block *make_way(struct ledger *ledger, struct block *block)
{
	uint64_t address = block_address(block);
	size_t i = 0;
	while (i < ledger->threads.count && ledger->threads.items[i]->releasing_block != address)
		i++;
	if (i < ledger->threads.count) {
		struct ledger_thread *resizer = ledger->threads.items[i];
		resizer->releasing_block = 0;
		resizer->moving_address = address;
		resizer->moving_bytes = ledger->infos.items[block->info].bytes;
	} else {
		ledger->unseen_frees++;
	}
	release(ledger, block);
	return block_table_probe(&ledger->blocks, address);
}

ALWAYS_INLINE void allocate(struct ledger *ledger, struct ledger_thread *thread, uint64_t address, uint64_t size,
			    uint32_t trace)
{
	uint32_t id = info_table_id(&ledger->infos, size, thread->name_key, trace);
	if (UNLIKELY(ledger->blocks.count >= ledger->blocks.count_limit))
		block_table_grow(&ledger->blocks);
	struct block *slot = block_table_probe(&ledger->blocks, address);
	if (UNLIKELY(slot->key))
		slot = make_way(ledger, slot);
	block_table_fill(&ledger->blocks, slot, address, thread->first->lane, id, ledger->now_ms);
	if (UNLIKELY(ledger->ruby.is_on))
		ruby_figures_note_allocation(&ledger->ruby, slot);
	thread->first->latest_block = ledger->filter ? 0 : address;
	struct info *info = &ledger->infos.items[id];
	info->allocations++;
	ledger->live_bytes += info->bytes;
	ledger->highest_bytes = MAX(ledger->highest_bytes, ledger->live_bytes);
	ledger->chunks.end = event_write_allocation(ledger->chunks.end, &info->event_id);
}

static NOINLINE void map(struct ledger *ledger, struct ledger_thread *thread, enum wire_op op, uint64_t address,
			 uint64_t bytes, uint32_t trace)
{
	if (op == WIRE_REMAP)
		thread->moving_bytes = 0;
	if (op == WIRE_MAP || thread->remapping_trace)
		mapping_table_add(&ledger->mappings, address, bytes, trace);
	else
		mapping_table_remove(&ledger->mappings, address, bytes);
}

ALWAYS_INLINE bool take_with_stack(struct ledger *ledger, struct ledger_thread *thread, uint64_t head,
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
	allocate(ledger, thread, address, size, trace);
	return true;
}

ALWAYS_INLINE bool take_numbered(struct ledger *ledger, struct ledger_thread *thread, uint64_t head,
				 const uint64_t *words)
{
	if (UNLIKELY(wire_head_more_words(head) != 1 || !wire_head_value(head)))
		return false;
	uint64_t word = READ_WORD(words);
	if (UNLIKELY(wire_numbered_stack(word) >= thread->numbers.count || wire_numbered_op(word) > WIRE_REALLOC))
		return false;
	struct numbered_stack *stack = &thread->numbers.items[wire_numbered_stack(word)];
	if (stack->script_id != thread->script_id &&
	    !numbered_stack_update(stack, thread->script, &ledger->scripts, &ledger->stacks))
		return false;
	if (wire_numbered_op(word) == WIRE_REALLOC)
		finish_release(ledger, thread, true);
	allocate(ledger, thread, wire_head_value(head), wire_numbered_size(word), stack->trace);
	return true;
}

ALWAYS_INLINE const uint64_t *prefetch_record(const struct ledger *ledger, const uint64_t *pos, const uint64_t *end)
{
	if (pos >= end)
		return end;
	uint64_t head = READ_WORD(pos);
	const struct block *home = &ledger->blocks.slots[block_table_home(&ledger->blocks, wire_head_value(head))];
	__builtin_prefetch(home, 1);
	__builtin_prefetch(home + 1, 1);
	if (UNLIKELY(ledger->blocks.extras))
		__builtin_prefetch(&ledger->blocks.extras[home - ledger->blocks.slots], 1);
	return pos + 1 + wire_head_more_words(head);
}

const uint64_t *ledger_take(struct ledger *ledger, struct ledger_thread *thread, const uint64_t *pos,
			    const uint64_t *pause, const uint64_t *end)
{
	const uint64_t *ahead = pos;
	bool prefetches = ledger->blocks.mask >= CACHED_SLOTS;
	for (size_t lead = 0; pos < pause;) {
		uint64_t head = READ_WORD(pos);
		enum wire_op op = wire_head_op(head);
		if (UNLIKELY(wire_head_more_words(head) >= (size_t)(end - pos)))
			return NULL;
		__builtin_prefetch(pos + PREFETCH_WORDS);
		if (prefetches) {
			ahead = prefetch_record(ledger, ahead, end);
			if (UNLIKELY(lead < PREFETCH_RECORDS)) {
				ahead = prefetch_record(ledger, ahead, end);
				lead++;
			}
		}
		if (UNLIKELY(ledger->chunks.end >= ledger->chunks.limit))
			chunk_builder_make_room(&ledger->chunks);
		if (op == WIRE_FREE) {
			release_address(ledger, wire_head_value(head));
		} else if (op == WIRE_NUMBERED) {
			if (UNLIKELY(!take_numbered(ledger, thread, head, pos + 1)))
				return NULL;
		} else if (LIKELY(op <= WIRE_REMAP)) {
			if (UNLIKELY(!take_with_stack(ledger, thread, head, pos + 1)))
				return NULL;
		} else if (op == WIRE_TICKET || op == WIRE_WRAP) {
			break;
		} else if (op == WIRE_RELEASE_BEGIN) {
			thread->releasing_block = wire_head_value(head);
		} else if (op == WIRE_RELEASE_END) {
			finish_release(ledger, thread, wire_head_value(head));
		} else if (!ledger_take_metadata(ledger, thread, head, pos + 1)) {
			return NULL;
		}
		pos += 1 + wire_head_more_words(head);
	}
	return pos;
}
