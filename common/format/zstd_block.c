#include "common/format/zstd_block.h"

#include <endian.h>
#include <string.h>

#include "common/base/macros.h"

enum { RAW = 0, REPEATED = 1, COMPRESSED = 2 };
enum { HUFFMAN_SYMBOLS = 129, HUFFMAN_MOST_BITS = 11, HUFFMAN_LEAST_LITERALS = 192, HUFFMAN_STREAMS = 4 };
enum { LITERAL_LENGTHS, OFFSETS, MATCH_LENGTHS, CODE_TYPES };
enum { MOST_CODES = 53, LEAST_STATE_BITS = 5, MOST_STATE_BITS = 9, LONGEST_SEQUENCE_BYTES = 11, TABLE_BYTES = 1024 };

struct bit_writer {
	uint8_t *pos;
	uint64_t bits;
	size_t count;
};

/* The value must fit in `count` bits. At most 56 may be put between two flushes. */
ALWAYS_INLINE void put_bits(struct bit_writer *writer, uint64_t value, size_t count)
{
	writer->bits |= value << writer->count;
	writer->count += count;
}

ALWAYS_INLINE void put_low_bits(struct bit_writer *writer, uint64_t value, size_t count)
{
	put_bits(writer, value & ((UINT64_C(1) << count) - 1), count);
}

ALWAYS_INLINE void flush_bits(struct bit_writer *writer)
{
	uint64_t word = htole64(writer->bits);
	memcpy(writer->pos, &word, sizeof word);
	writer->pos += writer->count / 8;
	writer->bits >>= writer->count & 56;
	writer->count %= 8;
}

/* A stream is read backwards, from a bit that marks its end. */
ALWAYS_INLINE uint8_t *end_stream(struct bit_writer *writer)
{
	put_bits(writer, 1, 1);
	flush_bits(writer);
	return writer->pos + (writer->count > 0);
}

static uint8_t *put_number(uint8_t *out, uint64_t value, size_t bytes)
{
	value = htole64(value);
	return mempcpy(out, &value, bytes);
}

ALWAYS_INLINE unsigned highest_bit(uint32_t value)
{
	return 31 - __builtin_clz(value);
}

struct huffman_table {
	uint16_t codes[HUFFMAN_SYMBOLS];
	uint8_t lengths[HUFFMAN_SYMBOLS];
	unsigned last_symbol, longest;
};

/* Joins the two lightest trees until one is left. Every symbol that occurs weighs at least `least_weight`. */
static void choose_lengths(struct huffman_table *table, const uint32_t *counts, uint32_t least_weight)
{
	uint32_t weights[HUFFMAN_SYMBOLS];
	uint8_t symbols[HUFFMAN_SYMBOLS], tree_of[HUFFMAN_SYMBOLS];
	size_t count = 0;
	*table = (struct huffman_table){ 0 };
	for (unsigned symbol = 0; symbol < HUFFMAN_SYMBOLS; symbol++) {
		if (!counts[symbol])
			continue;
		weights[count] = MAX(counts[symbol], least_weight);
		tree_of[count] = count;
		symbols[count++] = table->last_symbol = symbol;
	}
	for (size_t joined = 1; joined < count; joined++) {
		size_t first = weights[1] < weights[0], second = !first;
		for (size_t i = 2; i < count; i++) {
			if (weights[i] < weights[second]) {
				second = weights[i] < weights[first] ? first : i;
				first = second == first ? i : first;
			}
		}
		weights[first] += weights[second];
		weights[second] = UINT32_MAX;
		for (size_t i = 0; i < count; i++) {
			if (tree_of[i] != first && tree_of[i] != second)
				continue;
			tree_of[i] = first;
			table->lengths[symbols[i]]++;
			table->longest = MAX(table->longest, table->lengths[symbols[i]]);
		}
	}
}

/* Fails for a single symbol, and for bytes past those that the short form of a table can describe. */
static bool make_huffman_table(struct huffman_table *table, const uint8_t *literals, size_t length)
{
	/* Neighbours count in different rows, so that one increment does not wait for another. */
	uint32_t counts[4][256] = { 0 };
	size_t at = 0;
	for (; at + 4 <= length; at += 4) {
		uint32_t word;
		memcpy(&word, literals + at, sizeof word);
#pragma GCC unroll 4
		for (size_t row = 0; row < 4; row++)
			counts[row][word >> 8 * row & 255]++;
	}
	while (at < length)
		counts[0][literals[at++]]++;
	for (size_t symbol = 0; symbol < 256; symbol++)
		if ((counts[0][symbol] += counts[1][symbol] + counts[2][symbol] + counts[3][symbol]) &&
		    symbol >= HUFFMAN_SYMBOLS)
			return false;
	uint32_t least_weight = (length >> HUFFMAN_MOST_BITS) + 1;
	do
		choose_lengths(table, counts[0], least_weight *= 2);
	while (table->longest > HUFFMAN_MOST_BITS);
	for (unsigned bits = table->longest, code = 0; bits > 0; bits--, code /= 2)
		for (size_t symbol = 0; symbol <= table->last_symbol; symbol++)
			if (table->lengths[symbol] == bits)
				table->codes[symbol] = code++;
	return table->longest > 0;
}

static uint8_t *write_huffman_stream(uint8_t *out, const struct huffman_table *table, const uint8_t *start,
				     const uint8_t *end)
{
	struct bit_writer writer = { .pos = out };
	for (; end - start >= 5; end -= 5) {
#pragma GCC unroll 5
		for (int i = 1; i <= 5; i++)
			put_bits(&writer, table->codes[end[-i]], table->lengths[end[-i]]);
		flush_bits(&writer);
	}
	while (end-- > start)
		put_bits(&writer, table->codes[*end], table->lengths[*end]);
	return end_stream(&writer);
}

static unsigned huffman_weight(const struct huffman_table *table, size_t symbol)
{
	return symbol < table->last_symbol && table->lengths[symbol] ? table->longest + 1 - table->lengths[symbol] : 0;
}

static uint8_t *write_literals(uint8_t *out, const uint8_t *literals, size_t length)
{
	struct huffman_table table;
	if (length < HUFFMAN_LEAST_LITERALS || !make_huffman_table(&table, literals, length))
		return mempcpy(put_number(out, RAW | 3 << 2 | length << 4, 3), literals, length);
	uint8_t *start = out + 5, *pos = start;
	*pos++ = 127 + table.last_symbol;
	for (size_t symbol = 0; symbol < table.last_symbol; symbol += 2)
		*pos++ = huffman_weight(&table, symbol) << 4 | huffman_weight(&table, symbol + 1);
	uint8_t *sizes = pos;
	pos += sizeof(uint16_t) * (HUFFMAN_STREAMS - 1);
	size_t share = (length + HUFFMAN_STREAMS - 1) / HUFFMAN_STREAMS;
	for (size_t i = 0; i < HUFFMAN_STREAMS; i++) {
		uint8_t *end = write_huffman_stream(pos, &table, literals + i * share,
						    literals + MIN((i + 1) * share, length));
		if (i + 1 < HUFFMAN_STREAMS)
			sizes = put_number(sizes, end - pos, sizeof(uint16_t));
		pos = end;
	}
	put_number(out, COMPRESSED | 3 << 2 | length << 4 | (uint64_t)(pos - start) << 22, 5);
	return pos;
}

/* A table of finite state entropy coding. Each code owns a share of the states that matches how often it occurs. */
struct state_table {
	unsigned bits;
	struct code_states {
		uint32_t count;
		int32_t base;       /* Where its states start in `states`, less `count`. */
		uint32_t bits_bias; /* Added to a state, it has the number of bits to write in its upper half. */
	} codes[MOST_CODES];
	uint16_t states[1 << MOST_STATE_BITS];
};

static void share_out_states(struct state_table *table, const uint32_t *counts, size_t total)
{
	size_t size = (size_t)1 << table->bits, given = 0;
	for (size_t code = 0; code < MOST_CODES; code++)
		given += table->codes[code].count = counts[code] ? MAX(counts[code] * size / total, 1) : 0;
	while (given != size) {
		struct code_states *largest = table->codes;
		for (size_t code = 1; code < MOST_CODES; code++)
			largest = table->codes[code].count > largest->count ? &table->codes[code] : largest;
		size_t change = given < size ? size - given : (size_t)-1;
		largest->count += change;
		given += change;
	}
}

static void lay_out_states(struct state_table *table)
{
	size_t size = (size_t)1 << table->bits, at = 0, start = 0;
	uint8_t code_of_state[1 << MOST_STATE_BITS] = { 0 };
	uint16_t next[MOST_CODES];
	for (size_t code = 0; code < MOST_CODES; start += table->codes[code++].count) {
		struct code_states *states = &table->codes[code];
		for (size_t i = 0; i < states->count; i++, at = (at + size / 2 + size / 8 + 3) & (size - 1))
			code_of_state[at] = code;
		unsigned most_bits = table->bits - (states->count > 1 ? highest_bit(states->count - 1) : 0);
		states->bits_bias = (most_bits << 16) - (states->count << most_bits);
		states->base = (int32_t)start - (int32_t)states->count;
		next[code] = start;
	}
	for (size_t state = 0; state < size; state++)
		table->states[next[code_of_state[state]]++] = size + state;
}

static uint8_t *describe_states(uint8_t *out, const struct state_table *table)
{
	struct bit_writer writer = { out, table->bits - LEAST_STATE_BITS, 4 };
	for (uint32_t code = 0, left = (1 << table->bits) + 1; left > 1; flush_bits(&writer)) {
		uint32_t count = table->codes[code++].count, value = count + 1, bits = highest_bit(left);
		uint32_t short_values = (2 << bits) - 1 - left, zeros = 0;
		put_bits(&writer, value >> bits ? value + short_values : value, bits + (value >= short_values));
		left -= count;
		if (count)
			continue;
		for (; !table->codes[code].count; code++)
			zeros++;
		for (; zeros >= 3; zeros -= 3)
			put_bits(&writer, 3, 2);
		put_bits(&writer, zeros, 2);
	}
	return writer.pos + (writer.count > 0);
}

ALWAYS_INLINE unsigned literal_length_code(uint32_t length)
{
	// clang-format off
	static const uint8_t codes[64] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 16, 17, 17, 18, 18, 19, 19,
		[24 ... 27] = 20, [28 ... 31] = 21, [32 ... 39] = 22, [40 ... 47] = 23, [48 ... 63] = 24 };
	// clang-format on
	return length < sizeof codes ? codes[length] : highest_bit(length) + 19;
}

ALWAYS_INLINE unsigned match_length_code(uint32_t excess)
{
	// clang-format off
	static const uint8_t codes[128] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31,
		32, 32, 33, 33, 34, 34, 35, 35, [40 ... 43] = 36, [44 ... 47] = 37, [48 ... 55] = 38, [56 ... 63] = 39,
		[64 ... 79] = 40, [80 ... 95] = 41, [96 ... 127] = 42 };
	// clang-format on
	return excess < sizeof codes ? codes[excess] : highest_bit(excess) + 36;
}

/* The bits of each value that its code leaves open. */
ALWAYS_INLINE void put_extra_bits(struct bit_writer *writer, const struct sequence *sequence)
{
	static const uint8_t of_literals[] = {
		[16] = 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
	};
	static const uint8_t of_match[] = {
		[32] = 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
	};
	put_low_bits(writer, sequence->literal_bytes, of_literals[sequence->codes[LITERAL_LENGTHS]]);
	flush_bits(writer);
	put_low_bits(writer, sequence->match_bytes - MATCH_LEAST_BYTES, of_match[sequence->codes[MATCH_LENGTHS]]);
	put_low_bits(writer, sequence->offset_value, sequence->codes[OFFSETS]);
	flush_bits(writer);
}

ALWAYS_INLINE uint32_t put_code(struct bit_writer *writer, const struct state_table *table, uint32_t state,
				uint8_t code)
{
	uint32_t bits = (state + table->codes[code].bits_bias) >> 16;
	put_low_bits(writer, state, bits);
	return table->states[(int32_t)(state >> bits) + table->codes[code].base];
}

static uint8_t *write_sequence_stream(uint8_t *out, const struct state_table *tables, const struct sequence *sequences,
				      size_t count)
{
	struct bit_writer writer = { .pos = out };
	const struct sequence *sequence = &sequences[count - 1];
	uint32_t states[CODE_TYPES];
	for (size_t type = 0; type < CODE_TYPES; type++) {
		const struct code_states *last = &tables[type].codes[sequence->codes[type]];
		states[type] = tables[type].states[last->base + (int32_t)last->count];
	}
	uint32_t literals = states[LITERAL_LENGTHS], offset = states[OFFSETS], match = states[MATCH_LENGTHS];
	for (put_extra_bits(&writer, sequence); sequence > sequences; put_extra_bits(&writer, sequence)) {
		sequence--;
		offset = put_code(&writer, &tables[OFFSETS], offset, sequence->codes[OFFSETS]);
		match = put_code(&writer, &tables[MATCH_LENGTHS], match, sequence->codes[MATCH_LENGTHS]);
		literals = put_code(&writer, &tables[LITERAL_LENGTHS], literals, sequence->codes[LITERAL_LENGTHS]);
	}
	put_low_bits(&writer, match, tables[MATCH_LENGTHS].bits);
	put_low_bits(&writer, offset, tables[OFFSETS].bits);
	put_low_bits(&writer, literals, tables[LITERAL_LENGTHS].bits);
	return end_stream(&writer);
}

static uint8_t *write_sequences(uint8_t *out, struct sequence *sequences, size_t count)
{
	if (count < 0x80)
		*out++ = count;
	else if (count < 0x7f00)
		out = put_number(out, (0x80 + (count >> 8)) | (count & 255) << 8, 2);
	else
		out = put_number(out, 0xff | (count - 0x7f00) << 8, 3);
	if (!count)
		return out;
	uint32_t counts[CODE_TYPES][MOST_CODES] = { 0 };
	for (struct sequence *sequence = sequences; sequence < sequences + count; sequence++) {
		unsigned literals = literal_length_code(sequence->literal_bytes),
			 offset = highest_bit(sequence->offset_value);
		unsigned match = match_length_code(sequence->match_bytes - MATCH_LEAST_BYTES);
		counts[LITERAL_LENGTHS][sequence->codes[LITERAL_LENGTHS] = literals]++;
		counts[OFFSETS][sequence->codes[OFFSETS] = offset]++;
		counts[MATCH_LENGTHS][sequence->codes[MATCH_LENGTHS] = match]++;
	}
	uint8_t *modes = out++;
	*modes = 0;
	struct state_table tables[CODE_TYPES];
	for (size_t type = 0; type < CODE_TYPES; type++) {
		bool has_one_code = counts[type][sequences->codes[type]] == count;
		unsigned bits = MAX(highest_bit(count) + 1, LEAST_STATE_BITS);
		tables[type].bits = has_one_code ? 0 : MIN(bits, (unsigned)MOST_STATE_BITS - (type == OFFSETS));
		share_out_states(&tables[type], counts[type], count);
		lay_out_states(&tables[type]);
		*modes |= (has_one_code ? REPEATED : COMPRESSED) << (6 - 2 * type);
		out = has_one_code ? put_number(out, sequences->codes[type], 1) : describe_states(out, &tables[type]);
	}
	return write_sequence_stream(out, tables, sequences, count);
}

bool zstd_block_write(struct buffer *out, const struct block_parts *parts)
{
	size_t room = 2 * parts->literal_bytes + LONGEST_SEQUENCE_BYTES * parts->sequence_count + TABLE_BYTES;
	uint8_t *header = (uint8_t *)buffer_reserve(out, room), *start = header + 3;
	uint8_t *end = write_literals(start, parts->literals, parts->literal_bytes);
	end = write_sequences(end, parts->sequences, parts->sequence_count);
	bool is_smaller = (size_t)(end - start) < parts->text_bytes;
	if (!is_smaller)
		end = mempcpy(start, parts->text, parts->text_bytes);
	put_number(header, parts->is_last | (is_smaller ? COMPRESSED : RAW) << 1 | (end - start) << 3, 3);
	out->length += end - header;
	return is_smaller;
}
