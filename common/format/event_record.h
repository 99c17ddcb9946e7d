/* Writes and reads the records of allocations and frees, `+ INFO` and `- INFO [1]`. They are nearly all of a
 * recording, so they bypass the general writer and reader, and all of this is inline. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/base/macros.h"

enum { EVENT_ALLOCATION = '+', EVENT_FREE = '-', HEX_FIELD_MAX_BYTES = 17 };

/* Writes a space and the number, and returns their end. */
static inline char *write_hex_field(char *out, uint64_t value)
{
	int digits = (67 - __builtin_clzll(value | 1)) / 4;
	*out = ' ';
	for (int i = digits; i > 0; i--, value >>= 4)
		out[i] = "0123456789abcdef"[value & 15];
	return out + 1 + digits;
}

/* The id of an allocation info, formatted once so that each event copies it with one move. */
struct event_id {
	uint64_t digits; /* The first in the lowest byte, with zero bytes above the last. */
};

static inline struct event_id event_id_make(uint32_t info)
{
	struct event_id id = { 0 };
	do {
		id.digits = id.digits << 8 | (uint8_t) "0123456789abcdef"[info & 15];
	} while (info >>= 4);
	return id;
}

enum event_type { EVENT_TYPE_ALLOCATION, EVENT_TYPE_FREE, EVENT_TYPE_TEMPORARY_FREE, EVENT_TYPES };

enum { EVENT_MOST_BYTES = 14 };

/* A table in place of branches, since the types come in no order that a processor could predict. */
static const struct event_form {
	char start[2], ending[4];
	uint8_t bytes; /* With an id of one digit. */
	int8_t sign;   /* Of its change to the live bytes. */
} event_forms[EVENT_TYPES] = { { { EVENT_ALLOCATION, ' ' }, "\n", 4, 1 },
			       { { EVENT_FREE, ' ' }, "\n", 4, -1 },
			       { { EVENT_FREE, ' ' }, " 1\n", 6, -1 } };

/* Returns the record's end. It may scribble past that, within EVENT_MOST_BYTES of `out`. */
ALWAYS_INLINE char *event_write(char *out, enum event_type type, struct event_id id)
{
	const struct event_form *form = &event_forms[type];
	uint64_t digits = htole64(id.digits);
	memcpy(out, form->start, sizeof form->start);
	memcpy(out + sizeof form->start, &digits, sizeof digits);
	out += (63U ^ __builtin_clzll(id.digits)) / 8;
	memcpy(out + sizeof form->start + 1, form->ending, sizeof form->ending);
	return out + form->bytes;
}

ALWAYS_INLINE bool is_event(const uint8_t *line)
{
	return *line == EVENT_ALLOCATION || *line == EVENT_FREE;
}

struct event {
	uint64_t info; /* UINT64_MAX if the record is malformed. */
	bool marked_temporary;
};

/* The value of a hex digit plus 1, or 0. */
extern const uint8_t event_digits[256];

/* Reads a space and 1 to 16 hex digits, in a line that ends in a newline. Returns their end, or NULL. */
ALWAYS_INLINE const uint8_t *read_hex_field(const uint8_t *start, uint64_t *out)
{
	if (UNLIKELY(*start != ' ' || !event_digits[start[1]]))
		return NULL;
	const uint8_t *pos = start + 2;
	uint64_t value = event_digits[start[1]] - 1;
	for (; event_digits[*pos]; pos++)
		value = value * 16 + event_digits[*pos] - 1;
	if (UNLIKELY(pos - start > HEX_FIELD_MAX_BYTES))
		return NULL;
	*out = value;
	return pos;
}

/* Reads the event at `line` and returns the next line. The newline before `end` stops every scan. */
ALWAYS_INLINE const uint8_t *event_parse(const uint8_t *line, const uint8_t *end, struct event *event)
{
	*event = (struct event){ .info = UINT64_MAX };
	uint64_t info;
	const uint8_t *pos = read_hex_field(line + 1, &info);
	if (LIKELY(pos && (*pos == '\n' || *pos == ' ')))
		event->info = info;
	else
		pos = line + 1;
	if (LIKELY(*pos == '\n'))
		return pos + 1;
	event->marked_temporary = pos[1] == '1' && (pos[2] == '\n' || pos[2] == ' ');
	if (LIKELY(event->marked_temporary && pos[2] == '\n'))
		return pos + 3;
	return (const uint8_t *)memchr(pos, '\n', end - pos) + 1;
}
