#include "common/format/packed_definitions.h"

#include <endian.h>

#include "common/base/cleanup.h"
#include "common/base/varint.h"
#include "common/format/checksum.h"

/* What the payload starts with. It ties the copy to the very text that it was made with. */
struct seal {
	uint32_t text_length, text_checksum;
};

static uint32_t checksum_of(const char *bytes, size_t length)
{
	struct checksum checksum;
	checksum_init(&checksum);
	checksum_add(&checksum, (const uint8_t *)bytes, length);
	return checksum_value(&checksum);
}

void definition_packer_deinit(struct definition_packer *packer)
{
	for (enum packed_column column = 0; column < PACKED_COLUMN_COUNT; column++)
		buffer_deinit(&packer->columns[column]);
}

ALWAYS_INLINE void put(struct buffer *column, uint64_t number)
{
	if (LIKELY(number < 0x80 && column->length < column->capacity))
		column->bytes[column->length++] = (char)number;
	else
		append_varint(column, number);
}

void definition_packer_add_trace(struct definition_packer *packer, uint32_t address, uint32_t parent)
{
	uint64_t distance = packer->next_trace++ - parent;
	put(&packer->columns[PACKED_ADDRESSES], (uint64_t)address << 1 | (distance != 1));
	if (distance != 1)
		put(&packer->columns[PACKED_PARENTS], distance);
	packer->trace_count++;
}

void definition_packer_add_info(struct definition_packer *packer, const struct packed_info *info)
{
	put(&packer->columns[PACKED_BYTES], info->bytes);
	uint64_t latest = packer->latest_trace;
	packer->latest_trace = info->trace;
	put(&packer->columns[PACKED_TRACES],
	    info->trace >= latest ? (info->trace - latest) * 2 : (latest - info->trace) * 2 - 1);
	put(&packer->columns[PACKED_THREADS], info->thread);
	put(&packer->columns[PACKED_ENTRIES], info->entry);
	put(&packer->columns[PACKED_SAMPLINGS], info->weight);
	if (info->weight)
		put(&packer->columns[PACKED_SAMPLINGS], info->size);
	packer->info_count++;
}

static void write_packed(const struct definition_packer *packer, ZSTD_CCtx *compressor, const struct buffer *text_frame,
			 struct buffer *out)
{
	AUTO(buffer_deinit) struct buffer plain = { 0 };
	append_varint(&plain, packer->next_trace - packer->trace_count);
	append_varint(&plain, packer->trace_count);
	append_varint(&plain, packer->info_count);
	for (enum packed_column column = 0; column < PACKED_COLUMN_COUNT; column++) {
		append_varint(&plain, packer->columns[column].length);
		buffer_append(&plain, packer->columns[column].bytes, packer->columns[column].length);
	}
	if (plain.length >= PACKED_LIMIT_BYTES || text_frame->length >= PACKED_LIMIT_BYTES)
		return;
	uint32_t head[] = { htole32(FILE_PACKED_MAGIC), 0, htole32(text_frame->length),
			    htole32(checksum_of(text_frame->bytes, text_frame->length)) };
	size_t start = out->length;
	buffer_append(out, head, sizeof head);
	compressor_feed(compressor, plain.bytes, plain.length, true, out);
	head[1] = htole32(out->length - start - SKIPPABLE_HEADER_BYTES);
	memcpy(out->bytes + start, head, sizeof head);
}

void definition_packer_write(const struct definition_packer *packer, ZSTD_CCtx *compressor,
			     const struct buffer *text_frame, struct buffer *out)
{
	write_packed(packer, compressor, text_frame, out);
	buffer_append(out, text_frame->bytes, text_frame->length);
}

void definition_unpacker_deinit(struct definition_unpacker *unpacker)
{
	decompressor_deinit(&unpacker->decompressor);
	buffer_deinit(&unpacker->bytes);
	*unpacker = (struct definition_unpacker){ 0 };
}

/* Leaves the rest of the payload, which is borrowed until the reader's next call. */
static bool read_seal(struct chunk_reader *reader, const struct piece *piece, struct seal *seal, struct cursor *rest)
{
	const char *bytes;
	struct error ignored;
	if (piece->type != PIECE_SKIPPABLE || piece->magic != FILE_PACKED_MAGIC ||
	    piece->payload_length >= PACKED_LIMIT_BYTES ||
	    !chunk_reader_fetch(reader, piece->payload_offset, piece->payload_length, &bytes, &ignored))
		return false;
	*rest = cursor_over(bytes, piece->payload_length);
	if (!cursor_copy(rest, sizeof *seal, seal))
		return false;
	*seal = (struct seal){ le32toh(seal->text_length), le32toh(seal->text_checksum) };
	return seal->text_length < PACKED_LIMIT_BYTES;
}

static bool text_follows(struct chunk_reader *reader, struct seal seal)
{
	const char *text = chunk_reader_peek(reader, seal.text_length);
	return text && checksum_of(text, seal.text_length) == seal.text_checksum;
}

static bool find_columns(struct definition_unpacker *unpacker)
{
	struct cursor rest = cursor_over(unpacker->bytes.bytes, unpacker->bytes.length);
	if (!cursor_varint(&rest, &unpacker->first_trace) || !cursor_varint(&rest, &unpacker->trace_count) ||
	    !cursor_varint(&rest, &unpacker->info_count))
		return false;
	for (enum packed_column column = 0; column < PACKED_COLUMN_COUNT; column++) {
		uint64_t length;
		if (!cursor_varint(&rest, &length) || length > cursor_left(&rest))
			return false;
		unpacker->columns[column] = cursor_over(rest.pos, length);
		rest.pos += length;
	}
	return unpacker->trace_count <= cursor_left(&unpacker->columns[PACKED_ADDRESSES]) &&
	       unpacker->info_count <= cursor_left(&unpacker->columns[PACKED_BYTES]);
}

bool definition_unpacker_start(struct definition_unpacker *unpacker, struct chunk_reader *reader,
			       const struct piece *piece)
{
	struct seal seal;
	struct cursor frame;
	if (!read_seal(reader, piece, &seal, &frame))
		return false;
	unpacker->text_length = seal.text_length;
	return decompressor_read_whole(&unpacker->decompressor, frame, PACKED_LIMIT_BYTES, &unpacker->bytes) &&
	       find_columns(unpacker) && text_follows(reader, seal);
}

void packed_definitions_skip_text(struct chunk_reader *reader, const struct piece *piece)
{
	struct seal seal;
	struct cursor frame;
	if (read_seal(reader, piece, &seal, &frame) && text_follows(reader, seal))
		chunk_reader_skip(reader, seal.text_length);
}
