/* Finds the replay frames of a recording, and reads the few other records that matter to a replay. */
#pragma once

#include "common/format/chunk_reader.h"
#include "common/format/lines.h"
#include "common/format/record_reader.h"

/* What the recording says beside its calls, as far as it has been read. */
struct stream_facts {
	uint64_t chunks, pool_allocations, last_ms, peak_resident_bytes;
	uint32_t slot_count;
	bool is_attached, was_paused, has_end, has_gaps;
};

struct replay_chunks {
	struct chunk_reader *reader;
	struct lines text;
	struct zstd_lines index;
	struct buffer payload; /* Of the latest replay frame. */
	struct record_reader head;
	struct stream_facts facts;
};

/* Takes over the descriptor. */
void replay_chunks_init(struct replay_chunks *chunks, int fd);
void replay_chunks_deinit(struct replay_chunks *chunks);

/* Gives the zstd frame with the calls of the next whole chunk, borrowed until the next call. It is empty at the end. */
bool replay_chunks_next(struct replay_chunks *chunks, struct cursor *frame, struct error *err);
