#include "common/format/event_compressor.h"

#include <endian.h>
#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

#include "common/base/macros.h"
#include "common/base/memory.h"
#include "common/format/checksum.h"
#include "common/format/zstd_block.h"

enum {
	WINDOW_BITS = 21,
	/* Matches stay clear of the pieces that are being written, and of the end that a lap leaves unused. */
	RING_BYTES = (1 << WINDOW_BITS) + (EVENT_PIECES_AHEAD + 3) * EVENT_PIECE_BYTES,
	/* A match is looked for by the next few events, and failing that by the next one. */
	LONG_KEY_BYTES = 32,
	LONG_HASH_BITS = 13,
	SHORT_KEY_BYTES = 8,
	SHORT_HASH_BITS = 12,
	/* Each search that fails adds to the doubt, and the more doubt there is, the more lines go without a search. */
	DOUBT_PER_SKIPPED_LINE = 32,
	MOST_DOUBT = 32 * DOUBT_PER_SKIPPED_LINE,
	USEFUL_MATCH_BYTES = 4,
};

_Static_assert((int)EVENT_PIECE_BYTES <= (int)BLOCK_MOST_BYTES, "a piece is one block");

/* Pieces follow one another in `ring`, and start again at its beginning when it is full. What is left of the lap
 * before can still be matched. Positions count the bytes of all pieces, and may wrap, as every match is checked. */
struct event_compressor {
	size_t used_bytes, previous_lap_bytes;
	uint32_t lap_position, doubt;
	uint32_t recent_offsets[RECENT_OFFSETS];
	struct checksum checksum;
	bool is_in_frame;
	uint32_t long_positions[1 << LONG_HASH_BITS], short_positions[1 << SHORT_HASH_BITS];
	_Alignas(64) uint8_t ring[RING_BYTES];
	uint8_t literals[EVENT_PIECE_BYTES + EVENT_PIECE_SLACK_BYTES];
	struct sequence sequences[EVENT_PIECE_BYTES / USEFUL_MATCH_BYTES];
};

/* It is mapped, so that a process with few events touches few of its pages. */
struct event_compressor *event_compressor_create(void)
{
	void *memory =
		mmap(NULL, sizeof(struct event_compressor), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		out_of_memory();
	return memory;
}

void event_compressor_destroy(struct event_compressor *compressor)
{
	munmap(compressor, sizeof *compressor);
}

char *event_compressor_first_piece(struct event_compressor *compressor)
{
	return (char *)compressor->ring;
}

char *event_compressor_next_piece(struct event_compressor *compressor, char *piece, size_t length)
{
	char *first = event_compressor_first_piece(compressor);
	return piece + length - first > RING_BYTES - EVENT_PIECE_BYTES - EVENT_PIECE_SLACK_BYTES ? first
												 : piece + length;
}

/* The state of one piece. All of the text before `done` is in the literals and sequences. */
struct parse {
	struct event_compressor *compressor;
	const uint8_t *done, *end;
	const uint8_t *search_end; /* So far before `end` that no search reads the next piece. */
	uint8_t *literal;
	struct sequence *sequence;
	uint32_t recent_offsets[RECENT_OFFSETS];
};

struct match {
	const uint8_t *end;
	uint32_t offset;
};

ALWAYS_INLINE uint64_t word_at(const uint8_t *pos)
{
	uint64_t word;
	memcpy(&word, pos, sizeof word);
	return le64toh(word);
}

ALWAYS_INLINE const uint8_t *end_of_repeat(const uint8_t *pos, const uint8_t *earlier, const uint8_t *end)
{
	for (size_t words = 1; end - pos >= 8; pos += 8, earlier += 8, words++) {
		uint64_t difference = word_at(pos) ^ word_at(earlier);
		if (difference)
			return pos + __builtin_ctzll(difference) / 8;
		if (UNLIKELY(words == 32))
			for (; end - pos > 264 && memcmp(pos + 8, earlier + 8, 256) == 0; earlier += 256)
				pos += 256;
	}
	while (pos < end && *pos == *earlier++)
		pos++;
	return pos;
}

/* The high bit of each byte that is a newline. */
ALWAYS_INLINE uint64_t newlines_at(const uint8_t *pos)
{
	uint64_t word = word_at(pos) ^ 0x0a0a0a0a0a0a0a0a, low = 0x7f7f7f7f7f7f7f7f;
	return ~(((word & low) + low) | word | low);
}

/* No line is shorter than a tag, a space and a digit. The result may lie past `end`. */
ALWAYS_INLINE const uint8_t *next_line(const uint8_t *line, const uint8_t *end)
{
	for (line += 3; line < end; line += 8) {
		uint64_t newlines = newlines_at(line);
		if (LIKELY(newlines))
			return line + __builtin_ctzll(newlines) / 8 + 1;
	}
	return end;
}

ALWAYS_INLINE void try_offset(const struct parse *parse, const uint8_t *line, uint32_t offset, struct match *best)
{
	const struct event_compressor *compressor = parse->compressor;
	if (offset - 1 >= 1 << WINDOW_BITS)
		return;
	const uint8_t *end = parse->end;
	ptrdiff_t at = line - compressor->ring - (ptrdiff_t)offset;
	if (at < 0) {
		end = line + MIN(end - line, -at);
		at += (ptrdiff_t)compressor->previous_lap_bytes;
		if (at < 0)
			return;
	}
	end = end_of_repeat(line, compressor->ring + at, end);
	if (end > best->end)
		*best = (struct match){ end, offset };
}

ALWAYS_INLINE uint32_t swap_position(uint32_t *slot, uint32_t position)
{
	uint32_t offset = position - *slot;
	*slot = position;
	return offset;
}

ALWAYS_INLINE struct match search(const struct parse *parse, const uint8_t *line)
{
	struct event_compressor *compressor = parse->compressor;
	uint32_t position = compressor->lap_position + (line - compressor->ring);
	uint64_t short_hash = word_at(line) * 0x9e3779b97f4a7c15;
	uint64_t long_hash = short_hash + word_at(line + 8) * 0xc2b2ae3d27d4eb4f +
			     word_at(line + 16) * 0xff51afd7ed558ccd + word_at(line + 24) * 0xc13fa9a902a6328f;
	uint32_t long_offset = swap_position(&compressor->long_positions[long_hash >> (64 - LONG_HASH_BITS)], position);
	uint32_t short_offset =
		swap_position(&compressor->short_positions[short_hash >> (64 - SHORT_HASH_BITS)], position);
	struct match best = { line, 0 };
	try_offset(parse, line, long_offset, &best);
	if (best.end < line + LONG_KEY_BYTES)
		try_offset(parse, line, short_offset, &best);
	try_offset(parse, line, parse->recent_offsets[1], &best);
	return best;
}

/* Gives the offset as the format has it, and brings the recent ones up to date as the reader will. */
ALWAYS_INLINE uint32_t offset_value(uint32_t *recent, uint32_t offset, bool has_literals)
{
	if (offset == recent[0] && has_literals)
		return 1;
	uint32_t value = offset == recent[1]   ? 1U + has_literals
			 : offset == recent[2] ? 2U + has_literals
					       : offset + RECENT_OFFSETS;
	recent[2] = offset == recent[1] ? recent[2] : recent[1];
	recent[1] = recent[0];
	recent[0] = offset;
	return value;
}

ALWAYS_INLINE void add_sequence(struct parse *parse, const uint8_t *start, struct match match)
{
	size_t literal_bytes = start - parse->done;
	if (LIKELY(literal_bytes <= 16))
		memcpy(parse->literal, parse->done, 16);
	else
		memcpy(parse->literal, parse->done, literal_bytes);
	parse->literal += literal_bytes;
	parse->sequence->literal_bytes = literal_bytes;
	parse->sequence->match_bytes = match.end - start;
	parse->sequence++->offset_value = offset_value(parse->recent_offsets, match.offset, literal_bytes > 0);
	parse->done = match.end;
}

/* Takes the match, and returns the line that it ends in: the next search needs that line's start. */
ALWAYS_INLINE const uint8_t *take_match(struct parse *parse, const uint8_t *line, struct match match)
{
	const uint8_t *start = MAX(line, parse->done);
	while (start > parse->done && start - parse->compressor->ring > match.offset &&
	       start[-1] == *(start - 1 - match.offset))
		start--;
	add_sequence(parse, start, match);
	uint64_t newlines = newlines_at(match.end - SHORT_KEY_BYTES);
	return newlines ? match.end - __builtin_clzll(newlines) / 8 : next_line(match.end - 3, parse->search_end);
}

/* Takes pairs of an allocation and its temporary free, which are most lines where searching fails, with one look for
 * the end of a line. Returns the last line that it took, or `previous`. */
ALWAYS_INLINE const uint8_t *take_pairs(struct parse *parse, const uint8_t *previous, const uint8_t *line,
					size_t *count, size_t most_count)
{
	for (; *count + 2 <= most_count && line < parse->search_end && line >= parse->done; *count += 2) {
		uint64_t word = word_at(line + 1), newlines = newlines_at(line + 1);
		size_t bytes = __builtin_ctzll(newlines | UINT64_C(1) << 63) / 8; /* Of the space and the id. */
		const uint8_t *second = line + bytes + 2, *end = second + 1 + bytes;
		if (bytes < USEFUL_MATCH_BYTES || (word ^ word_at(second + 1)) << (64 - 8 * bytes) ||
		    memcmp(end, " 1\n", 3) != 0)
			break;
		add_sequence(parse, second + 1, (struct match){ end, bytes + 2 });
		previous = second;
		line = end + 3;
	}
	return previous;
}

static void find_matches(struct parse *shared)
{
	struct parse parse = *shared;
	uint32_t doubt = parse.compressor->doubt;
	const uint8_t *previous = parse.done;
	for (size_t skipped = 0; previous < parse.search_end;) {
		const uint8_t *line = next_line(previous, parse.search_end);
		while (skipped++ >= doubt / DOUBT_PER_SKIPPED_LINE && line < parse.search_end) {
			struct match match = search(&parse, line);
			skipped = 0;
			doubt = match.end >= line + LONG_KEY_BYTES ? doubt / 2 : MIN(doubt + 1, MOST_DOUBT);
			if (match.end < line + SHORT_KEY_BYTES || match.end < parse.done + USEFUL_MATCH_BYTES)
				break;
			line = take_match(&parse, line, match);
			previous = line - 1;
		}
		if (line >= parse.search_end)
			break;
		/* A free often has the id of the allocation just before it. */
		uint64_t difference = word_at(line + 1) ^ word_at(previous + 1);
		const uint8_t *end = line + 1 + __builtin_ctzll(difference | UINT64_C(1) << 63) / 8;
		if (end > line + USEFUL_MATCH_BYTES && line >= parse.done)
			add_sequence(&parse, line + 1, (struct match){ end, line - previous });
		previous = line;
		if (end > line + USEFUL_MATCH_BYTES && end[0] == ' ' && doubt == MOST_DOUBT)
			previous = take_pairs(&parse, previous, end + 3, &skipped, MOST_DOUBT / DOUBT_PER_SKIPPED_LINE);
	}
	parse.compressor->doubt = doubt;
	parse.literal = mempcpy(parse.literal, parse.done, parse.end - parse.done);
	*shared = parse;
}

static void start_frame(struct event_compressor *compressor, struct buffer *out)
{
	enum { HAS_CHECKSUM = 4, SMALLEST_WINDOW_BITS = 10 };
	uint32_t magic = htole32(ZSTD_MAGICNUMBER);
	buffer_append(out, &magic, sizeof magic);
	buffer_append(out, (uint8_t[]){ HAS_CHECKSUM, (WINDOW_BITS - SMALLEST_WINDOW_BITS) << 3 }, 2);
	memcpy(compressor->recent_offsets, (uint32_t[]){ 1, 4, 8 }, sizeof compressor->recent_offsets);
	checksum_init(&compressor->checksum);
}

void event_compressor_take(struct event_compressor *compressor, size_t length, bool ends_frame, struct buffer *out)
{
	if (!compressor->is_in_frame)
		start_frame(compressor, out);
	const uint8_t *text = compressor->ring + compressor->used_bytes;
	struct parse parse = { compressor,
			       text,
			       text + length,
			       text + length - MIN(length, LONG_KEY_BYTES),
			       compressor->literals,
			       compressor->sequences,
			       { 0 } };
	memcpy(parse.recent_offsets, compressor->recent_offsets, sizeof parse.recent_offsets);
	checksum_add(&compressor->checksum, text, length);
	find_matches(&parse);
	struct block_parts parts = { text,
				     compressor->literals,
				     compressor->sequences,
				     length,
				     parse.literal - compressor->literals,
				     parse.sequence - compressor->sequences,
				     ends_frame };
	if (zstd_block_write(out, &parts))
		memcpy(compressor->recent_offsets, parse.recent_offsets, sizeof parse.recent_offsets);
	if (ends_frame)
		buffer_append(out, &(uint32_t){ htole32(checksum_value(&compressor->checksum)) }, sizeof(uint32_t));

	compressor->is_in_frame = !ends_frame;
	compressor->used_bytes += length;
	if (ends_frame || event_compressor_next_piece(compressor, (char *)text, length) != (char *)text + length) {
		compressor->lap_position += compressor->used_bytes;
		compressor->previous_lap_bytes = ends_frame ? 0 : compressor->used_bytes;
		compressor->used_bytes = 0;
	}
}
