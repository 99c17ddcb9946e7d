#include "analyze/replay/stream.h"

#include <stdlib.h>

#include "common/base/memory.h"
#include "common/base/slot_ring.h"
#include "common/format/replay_format.h"

enum { RECORDS_BYTES = 128 << 10, CALLS_AT_ONCE = 512, MAX_ALIGNMENT_LOG2 = 63 };

struct live_block {
	uint64_t size : 48, release_type : 8, alignment_log2 : 8;
};

struct stream {
	struct replay_chunks chunks;
	uint64_t chunk_limit;
	struct decompressor calls_frame;
	struct cursor unread;

	struct slot_ring slots;
	ARRAY(struct live_block) blocks;
	uint32_t taken_slot, named_slot;
	uint16_t lane;

	struct call calls[CALLS_AT_ONCE];
	uint8_t records[RECORDS_BYTES];
};

struct stream *stream_create(int fd, uint64_t chunk_limit)
{
	struct stream *stream = must_calloc(1, sizeof *stream);
	replay_chunks_init(&stream->chunks, fd);
	stream->chunk_limit = chunk_limit;
	stream->unread = cursor_over(stream->records, 0);
	return stream;
}

void stream_destroy(struct stream **stream)
{
	replay_chunks_deinit(&(*stream)->chunks);
	decompressor_deinit(&(*stream)->calls_frame);
	slot_ring_deinit(&(*stream)->slots);
	free((*stream)->blocks.items);
	free(*stream);
}

/* Leaves `inside_frame` false at the end of the recording. */
static bool start_frame(struct stream *stream, struct error *err)
{
	struct cursor frame = { 0 };
	if (stream->chunks.facts.chunks < stream->chunk_limit && !replay_chunks_next(&stream->chunks, &frame, err))
		return false;
	if (cursor_left(&frame))
		decompressor_start(&stream->calls_frame, frame);
	return true;
}

static bool decompress_more(struct stream *stream, struct error *err)
{
	size_t kept = cursor_left(&stream->unread);
	memmove(stream->records, stream->unread.pos, kept);
	ZSTD_outBuffer out = { stream->records, RECORDS_BYTES, kept };
	if (!decompressor_read(&stream->calls_frame, &out, err))
		return false;
	stream->unread = cursor_over(stream->records, out.pos);
	return true;
}

ALWAYS_INLINE bool read_number(struct cursor *records, uint64_t *number)
{
	if (LIKELY(records->pos < records->end && *records->pos < 0x80)) {
		*number = *records->pos++;
		return true;
	}
	return cursor_varint(records, number);
}

ALWAYS_INLINE bool read_allocation(struct stream *stream, struct cursor *records, enum replay_op op, uint64_t size,
				   struct call *call)
{
	static const struct {
		uint8_t allocation, release;
	} types[] = {
		[REPLAY_MALLOC] = { CALL_MALLOC, CALL_FREE },
		[REPLAY_CALLOC] = { CALL_CALLOC, CALL_FREE },
		[REPLAY_REALLOC_NULL] = { CALL_REALLOC_NULL, CALL_FREE },
		[REPLAY_NEW] = { CALL_NEW, CALL_DELETE },
		[REPLAY_ALIGNED] = { CALL_ALIGNED, CALL_FREE },
		[REPLAY_NEW_ALIGNED] = { CALL_NEW_ALIGNED, CALL_DELETE_ALIGNED },
	};
	uint64_t alignment_log2 = 0;
	if ((op >= REPLAY_ALIGNED && !read_number(records, &alignment_log2)) || alignment_log2 > MAX_ALIGNMENT_LOG2 ||
	    size > REPLAY_MAX_SIZE)
		return false;
	uint32_t slot = stream->taken_slot = slot_ring_take(&stream->slots);
	ARRAY_RESERVE(&stream->blocks, stream->slots.size);
	stream->blocks.items[slot] = (struct live_block){ size, types[op].release, alignment_log2 };
	*call = (struct call){ size, 0, slot, stream->lane, types[op].allocation, alignment_log2 };
	return true;
}

ALWAYS_INLINE bool read_release(struct stream *stream, struct cursor *records, enum replay_op op, uint64_t distance,
				struct call *call)
{
	bool from_named = op == REPLAY_FREE_FROM_NAMED || op == REPLAY_REALLOC_FROM_NAMED;
	uint64_t slot = replay_slot_at(from_named ? stream->named_slot : stream->taken_slot, distance), size;
	if (!slot_ring_is_taken(&stream->slots, slot))
		return false;
	if (slot != stream->taken_slot)
		stream->named_slot = slot;
	struct live_block *block = &stream->blocks.items[slot];
	if (op < REPLAY_REALLOC_FROM_TAKEN) {
		*call = (struct call){ 0, block->size, slot, stream->lane, block->release_type, block->alignment_log2 };
		slot_ring_release(&stream->slots, slot);
		return true;
	}
	if (!read_number(records, &size) || size > REPLAY_MAX_SIZE)
		return false;
	*call = (struct call){ size, block->size, slot, stream->lane, CALL_REALLOC, 0 };
	*block = (struct live_block){ size, CALL_FREE, 0 };
	return true;
}

/* Advances `*out` if the record is a call. */
ALWAYS_INLINE bool read_record(struct stream *stream, struct cursor *records, struct call **out)
{
	uint64_t head;
	if (!read_number(records, &head))
		return false;
	enum replay_op op = head & ((1 << REPLAY_OP_BITS) - 1);
	uint64_t value = head >> REPLAY_OP_BITS;
	if (op <= REPLAY_NEW_ALIGNED)
		return read_allocation(stream, records, op, value, (*out)++);
	if (op <= REPLAY_REALLOC_FROM_NAMED)
		return read_release(stream, records, op, value, (*out)++);
	if (op == REPLAY_LANE && value < REPLAY_MAX_LANES)
		stream->lane = value;
	else if (op == REPLAY_NEW_THREAD)
		*(*out)++ = (struct call){ .lane = stream->lane, .type = DIRECTIVE_NEW_THREAD };
	else if (op == REPLAY_POOL)
		stream->chunks.facts.pool_allocations++;
	else
		return false;
	return true;
}

/* Inside a frame, the last bytes may be part of a record. */
static size_t bytes_held_back(const struct stream *stream)
{
	return stream->calls_frame.inside_frame ? REPLAY_RECORD_MAX_BYTES : 0;
}

static bool read_records(struct stream *stream, size_t *count, struct error *err)
{
	struct cursor records = stream->unread;
	const uint8_t *pause = records.end - bytes_held_back(stream);
	struct call *out = stream->calls;
	while (records.pos < pause && out < stream->calls + CALLS_AT_ONCE)
		if (UNLIKELY(!read_record(stream, &records, &out)))
			return fail(err, "damaged: a call is malformed, or names a block that is not live");
	stream->unread = records;
	*count = out - stream->calls;
	return true;
}

bool stream_next(struct stream *stream, const struct call **calls, size_t *count, struct error *err)
{
	*calls = stream->calls;
	for (*count = 0; !*count;) {
		if (cursor_left(&stream->unread) > bytes_held_back(stream)) {
			if (!read_records(stream, count, err))
				return false;
			continue;
		}
		if (!stream->calls_frame.inside_frame && !start_frame(stream, err))
			return false;
		if (!stream->calls_frame.inside_frame)
			return true;
		if (!decompress_more(stream, err))
			return false;
	}
	return true;
}

struct stream_facts stream_facts(const struct stream *stream)
{
	struct stream_facts facts = stream->chunks.facts;
	facts.slot_count = stream->slots.size;
	return facts;
}

double stream_share_read(const struct stream *stream)
{
	return chunk_reader_share_read(stream->chunks.reader);
}
