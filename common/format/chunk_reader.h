/* Splits a recording into pieces: decompressed text, skippable zstd frames, and chunks of events. It reads zstd, gzip
 * or plain text, from a file or a pipe, and knows nothing of records.
 *
 * The file may be cut short or still growing. A skippable frame or a chunk is given only once all of it is there, and
 * after PIECE_NONE a later call goes on with whatever has been appended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

enum piece_type {
	PIECE_NONE,      /* Nothing more, for now. */
	PIECE_TEXT,      /* The next run of decompressed text; it may end inside a line. */
	PIECE_SKIPPABLE, /* A skippable frame other than an index. Its payload is not read until it is fetched. */
	PIECE_CHUNK,     /* An index with its whole events frame, which is then not given as text. */
};

/* Borrowed from the reader until its next call. */
struct piece {
	enum piece_type type;
	const char *bytes; /* The text, or a chunk's index as a zstd frame. */
	size_t length;
	/* For chunk_reader_fetch(): where a chunk's events or a skippable frame's payload are, and where the piece
	 * starts. */
	uint64_t payload_offset, offset;
	size_t payload_length;
	uint32_t magic; /* Of a skippable frame. */
};

struct chunk_reader;

/* Takes over the descriptor. */
struct chunk_reader *chunk_reader_create(int fd);
void chunk_reader_destroy(struct chunk_reader *reader);

/* Another reader of the same file, from its start. NULL for a pipe. */
struct chunk_reader *chunk_reader_reopen(const struct chunk_reader *reader);

bool chunk_reader_next(struct chunk_reader *reader, struct piece *piece, struct error *err);

/* Gives bytes of the file as they are stored, borrowed until the reader's next call.
 * From a pipe, only those of the latest piece can be had. */
bool chunk_reader_fetch(struct chunk_reader *reader, uint64_t offset, size_t length, const char **bytes,
			struct error *err);

/* After a skippable frame: the bytes that follow it, borrowed until the reader's next call. NULL if they are not all
 * there, or cannot be read. */
const char *chunk_reader_peek(struct chunk_reader *reader, size_t length);
/* Passes over whole frames that chunk_reader_peek() has just given. */
void chunk_reader_skip(struct chunk_reader *reader, size_t length);

/* After PIECE_NONE: whether the input stops inside a frame. */
bool chunk_reader_is_cut(const struct chunk_reader *reader);

bool chunk_reader_is_seekable(const struct chunk_reader *reader);
uint64_t chunk_reader_offset(const struct chunk_reader *reader);
/* 0 for a pipe. */
uint64_t chunk_reader_size(const struct chunk_reader *reader);
/* From 0 to 1, or negative for a pipe. */
double chunk_reader_share_read(const struct chunk_reader *reader);
