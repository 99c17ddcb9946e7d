/* Gathers the events of one chunk after another, with the index that sums them up. Events are compressed as they come,
 * while they are still in the processor's cache. A builder belongs to the one thread that drains its process. */
#pragma once

#include "collector/output/compression_thread.h"
#include "collector/output/pending_definitions.h"
#include "common/format/compressor.h"
#include "common/format/part_name.h"

/* What the writer needs to open the file of a part. It chooses the part's number itself. */
struct part_start {
	struct part_name name;
	uint64_t ms; /* Since the recording began. */
	struct buffer head;
};

void part_start_destroy(struct part_start *start);

/* A chunk that lacks only its names. */
struct chunk {
	struct pending_definitions definitions;
	struct buffer side_frames; /* Whole skippable frames that go before the index. */
	struct buffer index_text, events_frame;
	uint64_t end_ms;                /* Since the recording began. */
	struct part_start *starts_part; /* Or NULL. */
	/* A chunk that carries blocks into a part has only their numbers, by the id of their info, and no events yet.
	 */
	bool is_carried;
	ARRAY(uint32_t) carried_blocks;
	uint64_t carried_bytes;
	struct chunk *next;
};

void chunk_destroy(struct chunk *chunk);

/* Gives a chunk that carries blocks its events and its index. */
void chunk_spell_out_carried(struct chunk *chunk, ZSTD_CCtx *compressor);

enum { CHUNK_STAGE_SLACK_BYTES = 64 };

struct chunk_builder {
	/* Allocations and frees are written at `end`. While that is before `limit`, CHUNK_STAGE_SLACK_BYTES are free.
	 */
	char *end, *limit;
	char *stage;
	size_t compressed_text_bytes;
	bool is_behind; /* For the owner to set while the process waits for the collector, or soon will. */
	struct compression_thread compression;
	struct chunk chunk;
};

/* The builder must not move afterwards. */
void chunk_builder_init(struct chunk_builder *builder);
void chunk_builder_deinit(struct chunk_builder *builder);

/* Compresses what is staged. */
void chunk_builder_make_room(struct chunk_builder *builder);

/* Each of these adds a record to the events and to the index. See record_writer.h for the arguments. */
void chunk_builder_add(struct chunk_builder *builder, enum record_tag tag, const uint64_t *numbers, size_t count);
void chunk_builder_add_mark(struct chunk_builder *builder, const char *name);
void chunk_builder_add_contents(struct chunk_builder *builder, uint32_t info, const uint8_t *bytes, size_t length);
void chunk_builder_add_ending(struct chunk_builder *builder, const char *how, uint64_t code);
void chunk_builder_add_time(struct chunk_builder *builder, uint64_t ms, uint64_t live_bytes, uint64_t highest_bytes);

static inline size_t chunk_builder_text_bytes(const struct chunk_builder *builder)
{
	return builder->compressed_text_bytes + (builder->end - builder->stage);
}

/* Gives the chunk to the caller, and starts the next. */
struct chunk *chunk_builder_finish(struct chunk_builder *builder);
