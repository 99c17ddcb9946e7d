/* The collector's hot path: the loop over a stream's records.
 *
 * The usual allocation, free and realloc are taken by a loop that calls nothing, and so keeps its values in registers.
 * It stops at any other record before it has changed anything, and leaves that one to ledger_events.c. */
#include "collector/accounting/ledger_records.h"

enum {
	/* Once a table outgrows the cache, what a later record needs of it is fetched with each record that is taken,
	 * so that waiting overlaps working. An info takes two loads in a row, and so a longer lead. */
	BUCKET_LEAD_WORDS = 32,
	INFO_LEAD_WORDS = 96,
	CACHED_BUCKETS = 1 << 12,
	CACHED_INFOS = 1 << 15,
	/* The lane's words come from another core's cache. */
	PREFETCH_WORDS = 128,
};

ALWAYS_INLINE bool ends_run(uint64_t head)
{
	return wire_head_op(head) == WIRE_TICKET || wire_head_op(head) == WIRE_WRAP;
}

ALWAYS_INLINE bool may_be_usual(uint64_t head)
{
	return head_is(head, WIRE_NUMBERED, 1) || wire_head_op(head) == WIRE_FREE ||
	       wire_head_op(head) == WIRE_RELEASE_BEGIN;
}

ALWAYS_INLINE bool changes_lane(const struct ledger *ledger, const struct record_stream *stream, uint64_t head)
{
	return head_is(head, WIRE_TICKET, 0) && stream->is_mixed && wire_head_value(head) < ledger->threads.count;
}

/* The loop is compiled once for each. Only the one that keeps script_figures.h up to date makes calls. */
enum loop_kind { LOOP_CACHED, LOOP_MANY_BLOCKS, LOOP_MANY_INFOS, LOOP_FIGURES };

/* Fetches the head of this record's info, and the info to which an earlier record's head leads. */
ALWAYS_INLINE void prefetch_info(struct ledger *ledger, const struct ledger_thread *thread, uint64_t word)
{
	if (UNLIKELY(wire_numbered_stack(word) >= thread->numbers.count))
		return;
	const struct info_table *infos = &ledger->infos;
	uint64_t *hash =
		&ledger->coming_infos.hashes[ledger->coming_infos.count++ % ARRAY_LENGTH(ledger->coming_infos.hashes)];
	__builtin_prefetch(&infos->items[infos->heads[*hash >> infos->shift]], 1);
	*hash = info_hash(infos, wire_numbered_size(word) | thread->name_key,
			  thread->numbers.items[wire_numbered_stack(word)].trace);
	__builtin_prefetch(&infos->heads[*hash >> infos->shift]);
}

/* Returns the next record. It only warms the cache, so records that are wrong or that change do no harm. */
ALWAYS_INLINE const uint64_t *prefetch_record(struct ledger *ledger, struct record_stream *stream,
					      const uint64_t *record, enum loop_kind kind)
{
	if (kind == LOOP_CACHED || UNLIKELY(record >= stream->end))
		return record;
	uint64_t head = READ_WORD(record);
	if (kind == LOOP_MANY_BLOCKS || ledger->blocks.mask >= CACHED_BUCKETS) {
		const struct block_bucket *bucket = block_table_home(&ledger->blocks, wire_head_value(head)).bucket;
		block_bucket_prefetch(bucket);
		if (kind == LOOP_FIGURES)
			__builtin_prefetch(block_table_extra(&ledger->blocks, bucket->blocks), 1);
	}
	if (kind == LOOP_MANY_INFOS && head_is(head, WIRE_NUMBERED, 1) && record + 1 < stream->end)
		prefetch_info(ledger, stream->thread_ahead, READ_WORD(record + 1));
	else if (kind == LOOP_MANY_INFOS && changes_lane(ledger, stream, head))
		stream->thread_ahead = ledger->threads.items[wire_head_value(head)];
	return record + 1 + wire_head_more_words(head);
}

ALWAYS_INLINE bool is_within_realloc(const struct ledger_thread *thread)
{
	return thread->releasing_block | thread->moving_bytes | thread->releases_unrecorded;
}

/* Whether a record is as good as a plain free if its block is known. After an attach a free has the block's size. And a
 * realloc that the very next record ends is the same as a free and an allocation. */
ALWAYS_INLINE bool amounts_to_free(const struct ledger_thread *thread, uint64_t head, const uint64_t *pos,
				   const uint64_t *pause)
{
	if (head_is(head, WIRE_FREE, 1))
		return true;
	if (!head_is(head, WIRE_RELEASE_BEGIN, 0) && !head_is(head, WIRE_RELEASE_BEGIN, 1))
		return false;
	const uint64_t *next = pos + 1 + wire_head_more_words(head);
	return next < pause && !is_within_realloc(thread) && head_is(READ_WORD(next), WIRE_NUMBERED, 1) &&
	       wire_numbered_op(READ_WORD(next + 1)) == WIRE_REALLOC;
}

/* Fails, with nothing changed, for an unusual block. */
ALWAYS_INLINE bool try_to_free(struct ledger *ledger, const struct ledger_thread *thread, uint64_t address,
			       struct queued_event *event, enum loop_kind kind)
{
	struct block_home home = block_table_home(&ledger->blocks, address);
	const struct block *block = block_home_try_find(home, address);
	if (UNLIKELY(!block) || UNLIKELY(block->birth < ledger->births.recent) ||
	    UNLIKELY(address == thread->releasing_block))
		return false;
	block_table_take_found(&ledger->blocks, home);
	bool is_temporary = ledger->latest_blocks.items[block_lane(block)] == address;
	*event = queued_event_make(EVENT_TYPE_FREE + is_temporary, block->info, ledger->births.now - block->birth);
	if (kind == LOOP_FIGURES)
		script_figures_note_free(&ledger->figures, block);
	return true;
}

/* 0 unless the stack is up to date, the call has nothing left to release, and the info is the first under its hash. */
ALWAYS_INLINE uint32_t try_to_find_info(const struct ledger *ledger, const struct ledger_thread *thread, uint64_t word)
{
	if (UNLIKELY(wire_numbered_stack(word) >= thread->numbers.count))
		return 0;
	if (UNLIKELY(wire_numbered_op(word) >= WIRE_REALLOC) &&
	    (wire_numbered_op(word) != WIRE_REALLOC || is_within_realloc(thread)))
		return 0;
	const struct numbered_stack *stack = &thread->numbers.items[wire_numbered_stack(word)];
	uint64_t key = wire_numbered_size(word) | thread->name_key;
	uint32_t index = *info_table_head(&ledger->infos, key, stack->trace);
	const struct info *info = &ledger->infos.items[index];
	if (UNLIKELY(stack->version != thread->numbers.version) || UNLIKELY(info->key != key) ||
	    UNLIKELY(info->trace != stack->trace))
		return 0;
	if (!index)
		__builtin_unreachable();
	return index;
}

/* Takes records that start before `pause`, which is at least two words before the stream's end, and at most
 * QUEUE_EVENTS words on. */
ALWAYS_INLINE void take_quickly(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause,
				enum loop_kind kind)
{
	struct ledger_thread *thread = stream->thread;
	const uint64_t *pos = stream->pos, *ahead = stream->ahead;
	struct queued_event *event = &ledger->events.items[ledger->events.count];
	do {
		ahead = prefetch_record(ledger, stream, ahead, kind);
		uint64_t head = READ_WORD(pos), address = wire_head_value(head);
		if (head_is(head, WIRE_FREE, 0)) {
			if (UNLIKELY(!try_to_free(ledger, thread, address, event, kind)))
				break;
			event++;
			pos++;
		} else if (LIKELY(head_is(head, WIRE_NUMBERED, 1))) {
			__builtin_prefetch(pos + PREFETCH_WORDS);
			uint32_t index = try_to_find_info(ledger, thread, READ_WORD(pos + 1));
			struct block_home home = block_table_home(&ledger->blocks, address);
			if (UNLIKELY(!index) || UNLIKELY(!address) || UNLIKELY(!block_home_lacks(home)))
				break;
			event[0] = queued_event_make(EVENT_TYPE_ALLOCATION, index, 0);
			/* A block that is freed by the very next record need not enter the table. */
			if (kind != LOOP_FIGURES &&
			    READ_WORD(pos + 2) == head - wire_head(WIRE_NUMBERED, 1, 0) + wire_head(WIRE_FREE, 0, 0)) {
				*++event = queued_event_make(EVENT_TYPE_TEMPORARY_FREE, index, 0);
				pos++;
				ahead = prefetch_record(ledger, stream, ahead, kind);
			} else {
				struct block *block = block_table_try_add_at(&ledger->blocks, home);
				if (UNLIKELY(!block))
					break;
				*block = (struct block){ block_key(address, thread->first_lane), index,
							 ledger->births.now };
				if (kind == LOOP_FIGURES)
					script_figures_note_allocation(&ledger->figures, block);
			}
			ledger->latest_blocks.items[thread->first_lane] = address;
			event++;
			pos += 2;
		} else if (changes_lane(ledger, stream, head)) {
			thread = stream->thread = ledger->threads.items[address];
			pos++;
		} else if (amounts_to_free(thread, head, pos, pause) &&
			   try_to_free(ledger, thread, address, event, kind)) {
			thread->latest_sized_free = address;
			event++;
			pos += 1 + wire_head_more_words(head);
		} else {
			break;
		}
	} while (pos < pause);
	stream->pos = pos;
	stream->ahead = ahead;
	ledger->events.count = event - ledger->events.items;
}

static NOINLINE void take_cached(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause)
{
	take_quickly(ledger, stream, pause, LOOP_CACHED);
}

static NOINLINE void take_with_many_blocks(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause)
{
	take_quickly(ledger, stream, pause, LOOP_MANY_BLOCKS);
}

static NOINLINE void take_with_many_infos(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause)
{
	take_quickly(ledger, stream, pause, LOOP_MANY_INFOS);
}

static NOINLINE void take_with_figures(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause)
{
	take_quickly(ledger, stream, pause, LOOP_FIGURES);
}

ALWAYS_INLINE bool take_stream(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause,
			       enum loop_kind kind, __typeof__(take_cached) *take_usual)
{
	ptrdiff_t lead_words = kind == LOOP_MANY_INFOS ? INFO_LEAD_WORDS : BUCKET_LEAD_WORDS;
	while (stream->pos < pause) {
		const uint64_t *pos = stream->pos;
		if (UNLIKELY(ledger->events.count >= QUEUE_EVENTS))
			ledger_settle(ledger);
		while (kind != LOOP_CACHED && stream->ahead - pos < lead_words && stream->ahead < stream->end)
			stream->ahead = prefetch_record(ledger, stream, stream->ahead, kind);
		uint64_t head = READ_WORD(pos);
		if (may_be_usual(head) && !ledger->filter && ledger->figures.is_on == (kind == LOOP_FIGURES) &&
		    stream->end - pos > 2) {
			ptrdiff_t words = MIN(pause - pos, stream->end - pos - 2);
			const uint64_t *quick_end = pos + MIN(words, QUEUE_EVENTS);
			take_usual(ledger, stream, quick_end);
			if (stream->pos >= quick_end)
				continue;
			head = READ_WORD(stream->pos);
		}
		if (LIKELY(!ends_run(head))) {
			/* A record with frames takes several cache lines, and so must fetch as many. */
			for (size_t word = 0; word <= wire_head_more_words(head); word += WIRE_CACHE_LINE / sizeof head)
				__builtin_prefetch(stream->pos + PREFETCH_WORDS + word);
			if (!ledger_take_record(ledger, stream))
				return false;
		} else if (changes_lane(ledger, stream, head)) {
			stream->thread = ledger->threads.items[wire_head_value(head)];
			stream->pos++;
		} else {
			return !stream->is_mixed;
		}
	}
	return true;
}

bool ledger_take(struct ledger *ledger, struct record_stream *stream, const uint64_t *pause)
{
	stream->ahead = stream->pos;
	stream->thread_ahead = stream->thread;
	if (ledger->figures.is_on)
		return take_stream(ledger, stream, pause, LOOP_FIGURES, take_with_figures);
	if (ledger->infos.busy_count >= CACHED_INFOS)
		return take_stream(ledger, stream, pause, LOOP_MANY_INFOS, take_with_many_infos);
	if (ledger->blocks.mask >= CACHED_BUCKETS)
		return take_stream(ledger, stream, pause, LOOP_MANY_BLOCKS, take_with_many_blocks);
	return take_stream(ledger, stream, pause, LOOP_CACHED, take_cached);
}
