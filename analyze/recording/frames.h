/* The container of a recording: zstd frames, gzip or plain text, from a file or a pipe. It knows nothing of records.
 * The file may be cut or growing: after PIECE_NONE, a later call goes on with whatever has been appended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

enum { FRAME_LIMIT_BYTES = 1 << 30 };

enum piece_kind {
	PIECE_NONE,      /* Nothing more, for now. */
	PIECE_TEXT,      /* The next run of decompressed text; it may end inside a line. */
	PIECE_SKIPPABLE, /* A skippable frame of the wanted kind. Others are passed over. */
	PIECE_CHUNK,     /* An index with its whole events frame, which is then not given as text. */
};

/* Borrowed from the reader until its next call. */
struct piece {
	enum piece_kind kind;
	const char *bytes; /* Text; a skippable frame's payload; or a chunk's index, as a zstd frame. */
	size_t length;
	uint64_t events_offset; /* Of a chunk's events frame, for frame_reader_fetch(). */
	size_t events_length;
};

struct frame_reader;

/* Takes over the descriptor. `wanted_magic` is the kind of skippable frame to hand out, or 0. */
struct frame_reader *frame_reader_create(int fd, uint32_t wanted_magic);
void frame_reader_destroy(struct frame_reader *reader);

bool frame_reader_next(struct frame_reader *reader, struct piece *piece, struct error *err);

/* The first `length` compressed bytes of an events frame, borrowed until the reader's next call.
 * From a pipe, only those of the latest chunk can be had. */
bool frame_reader_fetch(struct frame_reader *reader, uint64_t offset, size_t length, const char **bytes,
			struct error *err);

/* After PIECE_NONE: whether the input stops inside a frame. */
bool frame_reader_is_cut(const struct frame_reader *reader);

bool frame_reader_is_seekable(const struct frame_reader *reader);
uint64_t frame_reader_offset(const struct frame_reader *reader);
/* 0 for a pipe. */
uint64_t frame_reader_size(const struct frame_reader *reader);
