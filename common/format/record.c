#include "common/format/record.h"

#include <string.h>

#include "common/base/error.h"
#include "common/base/macros.h"
#include "common/format/event_record.h"

enum { QUOTE_BYTES = 60 };

const uint8_t event_digits[256] = { ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16 };

const char *record_tag_spelling(enum record_tag tag)
{
	return record_tags[tag].spelling;
}

static enum record_tag find_tag(struct cursor line)
{
	if (!cursor_left(&line))
		return TAG_COMMENT;
#pragma GCC unroll 64
	for (size_t tag = 0; tag < ARRAY_LENGTH(record_tags); tag++)
		if (record_has_tag(line, tag))
			return tag;
	return *line.pos == '#' ? TAG_COMMENT : TAG_UNKNOWN;
}

void record_parse(struct cursor line, struct record *record)
{
	/* Clearing the whole record at once compiles to an instruction that takes as long as the parsing. */
	record->tag = find_tag(line);
	record->malformed = false;
	record->count = 0;
	memset(record->numbers, 0, sizeof record->numbers);
	record->line = line;
	record->rest = (struct cursor){ 0 };
	if (record->tag >= TAG_COMMENT)
		return;
	const struct tag_syntax *syntax = &record_tags[record->tag];
	unsigned count = 0;
	line.pos += syntax->length;
	for (const uint8_t *end;
	     count < syntax->most_numbers && (end = read_hex_field(line.pos, &record->numbers[count])); count++)
		line.pos = end;
	record->count = count;
	record->rest = line;
	record->malformed = count < syntax->least_numbers;
}

bool record_ending(const struct record *record, struct cursor *how, uint64_t *code)
{
	struct cursor rest = record_text(record);
	*how = (struct cursor){ rest.pos, memchr(rest.pos, ' ', cursor_left(&rest)) };
	rest.pos = how->end;
	return how->end && cursor_field(&rest, code);
}

bool fail_record(struct error *err, const char *fault, struct cursor line)
{
	return fail(err, "damaged: %s in \"%.*s\"", fault, (int)MIN(cursor_left(&line), QUOTE_BYTES), line.pos);
}
