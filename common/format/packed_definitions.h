/* A second, binary copy of a chunk's traces and allocation infos, which is many times faster to read than their text.
 * It stands in a skippable frame before the zstd frame that has those records and no others. It only saves time: a
 * reader that finds anything wrong with it reads the text. docs/file-format.md has the layout. */
#pragma once

#include "common/base/macros.h"
#include "common/format/chunk_reader.h"
#include "common/format/compressor.h"
#include "common/format/file_format.h"

enum packed_column {
	PACKED_ADDRESSES,
	PACKED_PARENTS,
	PACKED_BYTES,
	PACKED_TRACES,
	PACKED_THREADS,
	PACKED_ENTRIES,
	PACKED_SAMPLINGS,
	PACKED_COLUMN_COUNT
};

enum {
	/* Fewer definitions are read quickly enough as text, and are not worth two more frames. */
	PACKED_LEAST_DEFINITIONS = 2000,
	/* Of the columns together, and of the text as it is stored. */
	PACKED_LIMIT_BYTES = 64 << 20,
};

struct packed_info {
	uint64_t bytes, trace, thread, entry;
	uint64_t weight, size; /* The weight is 0, and the size unused, unless it is sampled. */
};

/* Empty when zeroed. Set `next_trace` before adding to it. */
struct definition_packer {
	struct buffer columns[PACKED_COLUMN_COUNT];
	uint64_t next_trace; /* The id that the next trace gets. */
	uint64_t trace_count, info_count, latest_trace;
};

void definition_packer_deinit(struct definition_packer *packer);
void definition_packer_add_trace(struct definition_packer *packer, uint32_t address, uint32_t parent);
void definition_packer_add_info(struct definition_packer *packer, const struct packed_info *info);

/* Appends the skippable frame, unless it would pass the limit, and then `text_frame`. */
void definition_packer_write(const struct definition_packer *packer, ZSTD_CCtx *compressor,
			     const struct buffer *text_frame, struct buffer *out);

/* Empty when zeroed, and may be started again and again. */
struct definition_unpacker {
	struct decompressor decompressor;
	struct buffer bytes;
	size_t text_length; /* Of the frame that these definitions stand for. */
	uint64_t first_trace, trace_count, info_count;
	struct cursor columns[PACKED_COLUMN_COUNT];
};

void definition_unpacker_deinit(struct definition_unpacker *unpacker);

/* Takes the reader's latest piece. Returns whether that holds packed definitions, and their text follows unharmed. */
bool definition_unpacker_start(struct definition_unpacker *unpacker, struct chunk_reader *reader,
			       const struct piece *piece);

/* For readers that need neither traces nor infos: passes over the text of the latest piece, if that is packed. */
void packed_definitions_skip_text(struct chunk_reader *reader, const struct piece *piece);

ALWAYS_INLINE bool packed_take(struct cursor *column, uint64_t *number)
{
	if (LIKELY(column->pos < column->end && *column->pos < 0x80)) {
		*number = *column->pos++;
		return true;
	}
	if (LIKELY(cursor_left(column) >= 2 && column->pos[1] < 0x80)) {
		*number = (column->pos[0] & 0x7fU) | (uint64_t)column->pos[1] << 7;
		column->pos += 2;
		return true;
	}
	/* The copies let the caller's own stay in registers. */
	struct cursor rest = *column;
	uint64_t value = 0;
	bool is_whole = cursor_varint(&rest, &value);
	*column = rest;
	*number = value;
	return is_whole;
}

/* Adds a difference, whose sign is in its lowest bit. */
ALWAYS_INLINE bool packed_take_step(struct cursor *column, uint64_t *number)
{
	uint64_t step;
	if (!packed_take(column, &step))
		return false;
	*number += step >> 1 ^ -(step & 1);
	return true;
}

/* The caller checks the ids. */
ALWAYS_INLINE bool packed_take_trace(struct cursor *columns, uint64_t id, uint64_t *address, uint64_t *parent)
{
	uint64_t number, distance = 1;
	if (!packed_take(&columns[PACKED_ADDRESSES], &number) ||
	    (number & 1 && !packed_take(&columns[PACKED_PARENTS], &distance)))
		return false;
	*address = number >> 1;
	*parent = id - distance;
	return true;
}

/* `info` holds the previous one, or zeros before the first. The caller checks the numbers. */
ALWAYS_INLINE bool packed_take_info(struct cursor *columns, struct packed_info *info)
{
	return packed_take(&columns[PACKED_BYTES], &info->bytes) &&
	       packed_take_step(&columns[PACKED_TRACES], &info->trace) &&
	       packed_take(&columns[PACKED_THREADS], &info->thread) &&
	       packed_take(&columns[PACKED_ENTRIES], &info->entry) &&
	       packed_take(&columns[PACKED_SAMPLINGS], &info->weight) &&
	       (!info->weight || packed_take(&columns[PACKED_SAMPLINGS], &info->size));
}
