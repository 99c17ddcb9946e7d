#include "collector/output/chunk.h"

#include <stdlib.h>

#include "common/base/cleanup.h"
#include "common/format/event_record.h"

void part_start_destroy(struct part_start *start)
{
	if (start)
		buffer_deinit(&start->head);
	free(start);
}

static void chunk_deinit(struct chunk *chunk)
{
	pending_definitions_deinit(&chunk->definitions);
	buffer_deinit(&chunk->side_frames);
	buffer_deinit(&chunk->index_text);
	buffer_deinit(&chunk->events_frame);
	free(chunk->carried_blocks.items);
	part_start_destroy(chunk->starts_part);
}

void chunk_destroy(struct chunk *chunk)
{
	chunk_deinit(chunk);
	free(chunk);
}

void chunk_spell_out_carried(struct chunk *chunk, ZSTD_CCtx *compressor)
{
	AUTO(buffer_deinit) struct buffer text = { 0 };
	chunk->events_frame.length = 0;
	record_write(&chunk->index_text, TAG_TIME, NUMBERS(0, chunk->carried_bytes, chunk->carried_bytes));
	for (size_t id = 0, previous = 0; id < chunk->carried_blocks.count; id++) {
		uint32_t blocks = chunk->carried_blocks.items[id];
		if (!blocks)
			continue;
		record_write(&chunk->index_text, TAG_COUNTS, NUMBERS(id - previous, blocks, 0, 0));
		previous = id;
		for (struct event_id event_id = event_id_make(id); blocks; blocks--) {
			char *end =
				event_write(buffer_reserve(&text, EVENT_MOST_BYTES), EVENT_TYPE_ALLOCATION, event_id);
			text.length = end - text.bytes;
			if (text.length >= EVENT_PIECE_BYTES) {
				compressor_feed(compressor, text.bytes, text.length, false, &chunk->events_frame);
				text.length = 0;
			}
		}
	}
	record_write(&text, TAG_TIME, NUMBERS(0));
	compressor_feed(compressor, text.bytes, text.length, true, &chunk->events_frame);
}

static void start_stage(struct chunk_builder *builder, char *stage)
{
	builder->end = builder->stage = stage;
	builder->limit = builder->stage + EVENT_PIECE_BYTES - CHUNK_STAGE_SLACK_BYTES;
}

void chunk_builder_init(struct chunk_builder *builder)
{
	*builder = (struct chunk_builder){ 0 };
	compression_thread_init(&builder->compression, &builder->chunk.events_frame);
	start_stage(builder, event_compressor_first_piece(builder->compression.compressor));
}

void chunk_builder_deinit(struct chunk_builder *builder)
{
	compression_thread_deinit(&builder->compression);
	chunk_deinit(&builder->chunk);
}

static void compress_stage(struct chunk_builder *builder, bool ends_frame)
{
	size_t length = builder->end - builder->stage;
	struct event_compressor *compressor = builder->compression.compressor;
	compression_thread_take(&builder->compression, length, ends_frame, builder->is_behind);
	builder->compressed_text_bytes += length;
	start_stage(builder, ends_frame ? event_compressor_first_piece(compressor)
					: event_compressor_next_piece(compressor, builder->stage, length));
}

void chunk_builder_make_room(struct chunk_builder *builder)
{
	compress_stage(builder, false);
}

/* Copies to the events what the index has from `start` on. */
static void stage_index_tail(struct chunk_builder *builder, size_t start)
{
	const struct buffer *index = &builder->chunk.index_text;
	while (start < index->length) {
		if (builder->end >= builder->limit)
			chunk_builder_make_room(builder);
		size_t length = MIN(index->length - start, (size_t)(builder->limit - builder->end));
		builder->end = mempcpy(builder->end, index->bytes + start, length);
		start += length;
	}
}

void chunk_builder_add(struct chunk_builder *builder, enum record_tag tag, const uint64_t *numbers, size_t count)
{
	size_t start = builder->chunk.index_text.length;
	record_write(&builder->chunk.index_text, tag, numbers, count);
	stage_index_tail(builder, start);
}

void chunk_builder_add_mark(struct chunk_builder *builder, const char *name)
{
	size_t start = builder->chunk.index_text.length;
	record_write_text(&builder->chunk.index_text, TAG_MARK, name, strlen(name));
	stage_index_tail(builder, start);
}

void chunk_builder_add_contents(struct chunk_builder *builder, uint32_t info, const uint8_t *bytes, size_t length)
{
	size_t start = builder->chunk.index_text.length;
	record_write_bytes(&builder->chunk.index_text, TAG_CONTENTS, NUMBERS(info), bytes, length);
	stage_index_tail(builder, start);
}

void chunk_builder_add_ending(struct chunk_builder *builder, const char *how, uint64_t code)
{
	size_t start = builder->chunk.index_text.length;
	record_write_ending(&builder->chunk.index_text, how, code);
	stage_index_tail(builder, start);
}

void chunk_builder_add_time(struct chunk_builder *builder, uint64_t ms, uint64_t live_bytes, uint64_t highest_bytes)
{
	/* The index has a longer form of this record than the events. */
	size_t start = builder->chunk.index_text.length;
	chunk_builder_add(builder, TAG_TIME, NUMBERS(ms));
	builder->chunk.index_text.length = start;
	record_write(&builder->chunk.index_text, TAG_TIME, NUMBERS(ms, live_bytes, highest_bytes));
}

struct chunk *chunk_builder_finish(struct chunk_builder *builder)
{
	compress_stage(builder, true);
	struct chunk *chunk = must_calloc(1, sizeof *chunk);
	*chunk = builder->chunk;
	builder->chunk = (struct chunk){ 0 };
	builder->compressed_text_bytes = 0;
	/* The compressor asks for far more room than it uses, and chunks may wait in numbers. */
	chunk->events_frame.capacity = chunk->events_frame.length;
	chunk->events_frame.bytes = must_realloc(chunk->events_frame.bytes, chunk->events_frame.length, 1);
	return chunk;
}
