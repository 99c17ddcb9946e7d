/* The records that make up a recording's text, one to a line: a tag, numbers in hex, and for some tags a text.
 * This is the only place that spells tags. docs/file-format.md says what each record means. */
#pragma once

#include <stdbool.h>

#include "common/base/cursor.h"
#include "common/format/event_record.h"

/* X(constant, spelling, numbers that must follow, numbers that may follow in all). The commonest come first. */
#define RECORD_TAGS(X) \
	X(TAG_COUNTS, "=", 4, 4) \
	X(TAG_TRACE, "t", 2, 2) \
	X(TAG_ALLOCATION_INFO, "a", 2, 5) \
	X(TAG_TIME, "c", 1, 3) \
	X(TAG_ADDRESS, "i", 2, 2) \
	X(TAG_STRING, "s", 0, 0) \
	X(TAG_AGES, "#ages", 3, 5) \
	X(TAG_RESIDENT, "R", 1, 2) \
	X(TAG_RESIDENT_PARTS, "#resident", 2, 2) \
	X(TAG_RESIDENT_SPLIT, "#split", 5, 5) \
	X(TAG_HEAP_USE, "#heap", 3, 3) \
	X(TAG_MAP, "#map", 2, 2) \
	X(TAG_UNMAP, "#unmap", 2, 2) \
	X(TAG_OLDER, "#older", 3, 3) \
	X(TAG_OUTLIVED, "#outlived", 3, 3) \
	X(TAG_EPOCH, "#epoch", 1, 1) \
	X(TAG_MARK, "#mark", 0, 0) \
	X(TAG_PAUSE, "#pause", 0, 0) \
	X(TAG_RESUME, "#resume", 0, 0) \
	X(TAG_SCAN, "#scan", 0, 1) \
	X(TAG_LOST, "#lost", 3, 3) \
	X(TAG_PRESENT, "#present", 2, 2) \
	X(TAG_OWNERS, "#owners", 3, 3) \
	X(TAG_OWNED, "#owned", 5, 5) \
	X(TAG_CONTENTS, "#contents", 1, 1) \
	X(TAG_END, "#end", 0, 0) \
	X(TAG_FORGET, "#forget", 0, 0) \
	X(TAG_MODULE, "#module", 4, 4) \
	X(TAG_AUTHOR, "#author", 2, 2) \
	X(TAG_NAME, "#name", 2, 2) \
	X(TAG_ALIAS, "#alias", 0, 0) \
	X(TAG_ENTRY, "#entry", 1, 1) \
	X(TAG_SUPPRESSION, "S", 0, 0) \
	X(TAG_NOTE, "#note", 0, 0) \
	X(TAG_MISSING, "#missing", 0, 0) \
	X(TAG_VERSION, "v", 2, 2) \
	X(TAG_FORMAT, "#format", 1, 1) \
	X(TAG_COMMAND, "X", 0, 0) \
	X(TAG_MEMORY, "I", 1, 2) \
	X(TAG_PROCESS, "#process", 3, 3) \
	X(TAG_RUN, "#run", 3, 3) \
	X(TAG_RECORDING, "#recording", 2, 2) \
	X(TAG_PART, "#part", 1, 1) \
	X(TAG_GAP, "#gap", 1, 1) \
	X(TAG_CARRIED, "#carried", 0, 0) \
	X(TAG_ATTACHED, "A", 0, 0) \
	X(TAG_SAMPLE, "#sample", 1, 1) \
	X(TAG_RAW, "#raw", 0, 0) \
	X(TAG_ALLOCATION, "+", 1, 1) \
	X(TAG_FREE, "-", 1, 2) \
	X(TAG_KDE_TRAILER, "# ips:", 0, 0) \
	X(TAG_KDE_RAW_PROGRAM, "x", 0, 0) \
	X(TAG_KDE_RAW_MODULE, "m", 0, 0)

#define RECORD_TAG_CONSTANT(constant, ...) constant,

/* TAG_COMMENT stands for an empty line, or a `#` record of a later version. Readers skip those. */
enum record_tag { RECORD_TAGS(RECORD_TAG_CONSTANT) TAG_COMMENT, TAG_UNKNOWN };

#define RECORD_TAG_SYNTAX(constant, spelling, least, most) { spelling, sizeof(spelling) - 1, least, most },

static const struct tag_syntax {
	char spelling[13];
	uint8_t length, least_numbers, most_numbers;
} record_tags[] = { RECORD_TAGS(RECORD_TAG_SYNTAX) };

/* The words that say, in a TAG_END record, why the recording ended. */
#define ENDING_EXIT "exit"
#define ENDING_SIGNAL "signal"
#define ENDING_GONE "gone"
#define ENDING_EXEC "exec"
#define ENDING_DETACH "detach"
#define ENDING_FAILED "failed"
#define ENDING_ROTATE "rotate"

enum { RECORD_MAX_NUMBERS = 5 };

/* The cursors borrow from the line that was parsed. */
struct record {
	enum record_tag tag;
	bool malformed; /* It has fewer numbers than its tag needs. */
	unsigned count;
	uint64_t numbers[RECORD_MAX_NUMBERS]; /* Those past `count` are 0. */
	struct cursor line, rest;             /* `rest` is what follows the numbers. */
};

/* Splits a line. Its newline must follow its end, as after take_line(), because that is what stops each scan. What the
 * numbers mean is for the caller to check. */
void record_parse(struct cursor line, struct record *record);

/* A shortcut for records that come by the million, given a constant tag. If the line is that tag, as many numbers as it
 * may have and its newline, returns the next line. Returns NULL for all else, which is left to record_parse(). */
ALWAYS_INLINE const uint8_t *record_parse_numbers(const uint8_t *line, enum record_tag tag, uint64_t *numbers,
						  unsigned *count)
{
	const struct tag_syntax *syntax = &record_tags[tag];
#pragma GCC unroll 16
	for (size_t i = 0; i < syntax->length; i++)
		if (*line++ != (uint8_t)syntax->spelling[i])
			return NULL;
	unsigned done = 0;
#pragma GCC unroll 8
	for (; done < syntax->most_numbers; done++) {
		if (done >= syntax->least_numbers && *line == '\n')
			break;
		if (!(line = read_hex_field(line, &numbers[done])))
			return NULL;
	}
	*count = done;
	return *line == '\n' ? line + 1 : NULL;
}

/* The line is as for record_parse(). This is quick with a constant tag. */
ALWAYS_INLINE bool record_has_tag(struct cursor line, enum record_tag tag)
{
	const struct tag_syntax *syntax = &record_tags[tag];
	size_t length = cursor_left(&line);
	return *line.pos == (uint8_t)*syntax->spelling && length >= syntax->length &&
	       memcmp(line.pos, syntax->spelling, syntax->length) == 0 &&
	       (length == syntax->length || line.pos[syntax->length] == ' ');
}

const char *record_tag_spelling(enum record_tag tag);

/* The text that follows the numbers. */
static inline struct cursor record_text(const struct record *record)
{
	struct cursor text = record->rest;
	cursor_skip(&text, " ");
	return text;
}

/* Reads a TAG_END record. `how` is one of the ENDING words, unless a later version wrote it. */
bool record_ending(const struct record *record, struct cursor *how, uint64_t *code);

/* The faults that most checks of a record report. */
#define RECORD_MALFORMED "a malformed record"
#define RECORD_BAD_ID "an id out of range"

struct error;

/* Sets an error that names the fault and quotes the line, and returns false. */
bool fail_record(struct error *err, const char *fault, struct cursor line);
