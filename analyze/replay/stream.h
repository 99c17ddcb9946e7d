/* Reads the calls of a replayable recording, in order, and checks each. Its memory follows the live blocks. */
#pragma once

#include "analyze/replay/chunks.h"
#include "analyze/replay/mailbox.h"

struct call {
	uint64_t size, old_size; /* Of the block after and before the call; 0 where there is none. */
	uint32_t slot;
	uint16_t lane;
	uint8_t type; /* A call_type, or DIRECTIVE_NEW_THREAD. */
	uint8_t alignment_log2;
};

struct stream;

/* Reads from the descriptor, which it takes over, at most `chunk_limit` chunks. */
struct stream *stream_create(int fd, uint64_t chunk_limit);
void stream_destroy(struct stream **stream);

/* Gives the next calls, borrowed until it is called again. There are none at the end. */
bool stream_next(struct stream *stream, const struct call **calls, size_t *count, struct error *err);

struct stream_facts stream_facts(const struct stream *stream);

/* How much of the file has been read, from 0 to 1. */
double stream_share_read(const struct stream *stream);
