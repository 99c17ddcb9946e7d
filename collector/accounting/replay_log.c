#include "collector/accounting/replay_log.h"

#include <stdlib.h>

#include "collector/accounting/block_table.h"
#include "common/base/memory.h"
#include "common/base/slot_ring.h"
#include "common/base/varint.h"
#include "common/format/chunk_writer.h"
#include "common/format/replay_format.h"
#include "common/protocol/lanes.h"

enum { LEVEL = 1, WINDOW_LOG = 21, STAGE_BYTES = 128 << 10, PREFETCH_RECORDS = 8 };

_Static_assert((int)WIRE_MAX_LANES <= (int)REPLAY_MAX_LANES, "every lane can be written");

/* A block is out of the table while it is in a realloc, since another thread may be given its address meanwhile. */
struct resizing {
	uint64_t address; /* 0 if there is none. */
	uint32_t slot;
};

struct replay_log {
	struct block_table blocks; /* A block's `info` is its slot. */
	struct slot_ring slots;
	ARRAY(struct resizing) resizing; /* By lane. */
	uint32_t lane, written_lane, taken_slot, named_slot;
	ZSTD_CCtx *compressor;
	struct buffer frame;
	uint8_t *end;
	uint8_t stage[STAGE_BYTES + 2 * REPLAY_RECORD_MAX_BYTES];
};

struct replay_log *replay_log_create(void)
{
	struct replay_log *log = must_calloc(1, sizeof *log);
	block_table_init(&log->blocks);
	log->compressor = compressor_create(LEVEL);
	ZSTD_CCtx_setParameter(log->compressor, ZSTD_c_windowLog, WINDOW_LOG);
	log->end = log->stage;
	return log;
}

void replay_log_destroy(struct replay_log *log)
{
	if (!log)
		return;
	block_table_deinit(&log->blocks);
	slot_ring_deinit(&log->slots);
	free(log->resizing.items);
	ZSTD_freeCCtx(log->compressor);
	buffer_deinit(&log->frame);
	free(log);
}

static void compress_stage(struct replay_log *log, bool ends_frame)
{
	compressor_feed(log->compressor, log->stage, log->end - log->stage, ends_frame, &log->frame);
	log->end = log->stage;
}

ALWAYS_INLINE void put_number(struct replay_log *log, uint64_t number)
{
	log->end = write_varint(log->end, number);
}

ALWAYS_INLINE void put_record(struct replay_log *log, enum replay_op op, uint64_t value)
{
	if (UNLIKELY(log->end >= log->stage + STAGE_BYTES))
		compress_stage(log, false);
	if (log->written_lane != log->lane) {
		log->written_lane = log->lane;
		put_number(log, log->lane << REPLAY_OP_BITS | REPLAY_LANE);
	}
	put_number(log, value << REPLAY_OP_BITS | op);
}

/* `op` is the FROM_TAKEN one of a pair. */
ALWAYS_INLINE void put_slot(struct replay_log *log, enum replay_op op, uint32_t slot)
{
	uint64_t from_taken = replay_distance(log->taken_slot, slot);
	uint64_t from_named = replay_distance(log->named_slot, slot);
	put_record(log, op + (from_named < from_taken), MIN(from_taken, from_named));
	if (from_taken)
		log->named_slot = slot;
}

ALWAYS_INLINE void put_free(struct replay_log *log, uint32_t slot)
{
	put_slot(log, REPLAY_FREE_FROM_TAKEN, slot);
	slot_ring_release(&log->slots, slot);
}

ALWAYS_INLINE void remember(struct replay_log *log, uint64_t address, uint32_t slot)
{
	struct block *block = block_table_try_add(&log->blocks, address);
	/* If the address is in use again, its free went unseen. */
	if (UNLIKELY(!block) && (block = block_table_find(&log->blocks, address)))
		put_free(log, block->info);
	*(block ?: block_table_add(&log->blocks, address)) = (struct block){ block_key(address, 0), .info = slot };
}

/* False for a block that is a pool's or older than the recording. */
ALWAYS_INLINE bool forget(struct replay_log *log, uint64_t address, uint32_t *slot)
{
	struct block *block = block_table_try_take(&log->blocks, address);
	if (UNLIKELY(!block)) {
		if (!(block = block_table_find(&log->blocks, address)))
			return false;
		block_table_remove(&log->blocks, block);
	}
	*slot = block->info;
	return true;
}

static void end_resizing(struct replay_log *log, struct resizing *resizing, bool released)
{
	if (resizing->address && released)
		put_free(log, resizing->slot);
	else if (resizing->address)
		remember(log, resizing->address, resizing->slot);
	resizing->address = 0;
}

/* One entry of an allocator may call another, so a realloc can begin twice. */
static void begin_resizing(struct replay_log *log, struct resizing *resizing, uint64_t address)
{
	if (address == resizing->address)
		return;
	end_resizing(log, resizing, false);
	if (forget(log, address, &resizing->slot))
		resizing->address = address;
}

static NOINLINE void resume_resizing(struct replay_log *log, struct resizing *resizing, uint64_t address)
{
	for (size_t i = 0; address && i < log->resizing.count; i++) {
		struct resizing *other = &log->resizing.items[i];
		if (other != resizing && other->address == address) {
			end_resizing(log, resizing, false);
			*resizing = *other;
			other->address = 0;
			return;
		}
	}
	if (address)
		begin_resizing(log, resizing, address);
	else
		end_resizing(log, resizing, false);
}

ALWAYS_INLINE enum replay_op allocation_op(enum wire_op op, unsigned alignment_log2)
{
	switch (op) {
	case WIRE_CALLOC:
		return alignment_log2 ? REPLAY_ALIGNED : REPLAY_CALLOC;
	case WIRE_NEW:
		return alignment_log2 ? REPLAY_NEW_ALIGNED : REPLAY_NEW;
	case WIRE_REALLOC:
		return REPLAY_REALLOC_NULL;
	default:
		return alignment_log2 || op == WIRE_ALIGNED ? REPLAY_ALIGNED : REPLAY_MALLOC;
	}
}

ALWAYS_INLINE void allocate(struct replay_log *log, struct resizing *resizing, uint64_t head, uint64_t word)
{
	bool is_numbered = wire_head_op(head) == WIRE_NUMBERED;
	enum wire_op call = is_numbered ? wire_numbered_op(word) : wire_head_op(head);
	uint64_t address = wire_head_value(head),
		 size = is_numbered ? wire_numbered_size(word) : wire_allocation_size(word);
	if (UNLIKELY(address & WIRE_POOL_BIT)) {
		put_record(log, REPLAY_POOL, 0);
	} else if (call == WIRE_REALLOC && resizing->address) {
		put_slot(log, REPLAY_REALLOC_FROM_TAKEN, resizing->slot);
		put_number(log, size);
		resizing->address = 0;
		remember(log, address, resizing->slot);
	} else {
		unsigned alignment_log2 =
			is_numbered ? wire_numbered_alignment_log2(word) : wire_allocation_alignment_log2(word);
		enum replay_op op = allocation_op(call, alignment_log2);
		put_record(log, op, size);
		if (op >= REPLAY_ALIGNED)
			put_number(log, alignment_log2);
		log->taken_slot = slot_ring_take(&log->slots);
		remember(log, address, log->taken_slot);
	}
}

ALWAYS_INLINE void take_other(struct replay_log *log, struct resizing *resizing, enum wire_op op, uint64_t value)
{
	uint32_t slot;
	if (op == WIRE_FREE) {
		if (UNLIKELY(value == resizing->address))
			end_resizing(log, resizing, true);
		else if (forget(log, value, &slot))
			put_free(log, slot);
	} else if (op == WIRE_RELEASE_BEGIN) {
		begin_resizing(log, resizing, value);
	} else if (op == WIRE_RELEASE_END) {
		end_resizing(log, resizing, value);
	} else if (op == WIRE_THREAD && value) {
		end_resizing(log, resizing, false);
		put_record(log, REPLAY_NEW_THREAD, 0);
	}
}

/* The process can change its lanes at any time, so the ledger's checks do not hold for this second reading. */
ALWAYS_INLINE uint64_t read_word(const uint64_t *pos)
{
	return __atomic_load_n(pos, __ATOMIC_RELAXED);
}

void replay_log_take(struct replay_log *log, uint32_t lane, const uint64_t *pos, const uint64_t *end)
{
	while (log->resizing.count <= lane)
		*ARRAY_APPEND(&log->resizing) = (struct resizing){ 0 };
	struct resizing *resizing = &log->resizing.items[lane];
	log->lane = lane;
	size_t count = end - pos, fetched = 0;
	for (size_t at = 0, ahead = 0; at < count; fetched--) {
		for (; fetched < PREFETCH_RECORDS; fetched++) {
			uint64_t later = ahead < count ? read_word(pos + ahead) : 0;
			__builtin_prefetch(block_table_home(&log->blocks, wire_head_value(later)).bucket);
			ahead += 1 + wire_head_more_words(later);
		}
		uint64_t head = read_word(pos + at);
		if (UNLIKELY(head == wire_head(WIRE_RELEASE_BEGIN, 1, 0)) && at + 1 < count)
			resume_resizing(log, resizing, wire_head_value(read_word(pos + at + 1)));
		else if (wire_head_op(head) > WIRE_REALLOC && wire_head_op(head) != WIRE_NUMBERED)
			take_other(log, resizing, wire_head_op(head), wire_head_value(head));
		else if (at + 1 < count && wire_head_value(head))
			allocate(log, resizing, head, read_word(pos + at + 1));
		at += 1 + wire_head_more_words(head);
	}
}

void replay_log_finish_frame(struct replay_log *log, struct buffer *out)
{
	compress_stage(log, true);
	chunk_write_replay(out, &log->frame);
	log->frame.length = 0;
	block_table_shrink_if_sparse(&log->blocks);
}
