/* Gives a parser the bytes of a plain, gzip or zstd file, with as much look-ahead as it asks for. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/cursor.h"
#include "common/format/chunk_reader.h"

#define INPUT_LIMIT_BYTES (UINT64_C(1) << 38)

struct input_stream {
	struct cursor rest; /* What is at hand. The parser advances it; input_want() may move it. */
	bool ended, failed;
	struct error problem;

	struct chunk_reader *reader;
	struct buffer held;
	uint64_t total_bytes;
};

/* Takes over the descriptor. */
void input_init(struct input_stream *input, int fd);
void input_deinit(struct input_stream *input);

bool input_refill(struct input_stream *input, size_t length);

/* Returns whether `rest` has this many bytes now. */
static inline bool input_want(struct input_stream *input, size_t length)
{
	return cursor_left(&input->rest) >= length || input_refill(input, length);
}
