/* One bounds-checked cursor for all parsing. A failed read leaves it unchanged. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *pos, *end;
};

static inline struct cursor cursor_over(const void *bytes, size_t length)
{
	return (struct cursor){ bytes, length ? (const uint8_t *)bytes + length : bytes };
}

static inline size_t cursor_left(const struct cursor *cur)
{
	return cur->end - cur->pos;
}

/* Borrows from the input. */
static inline bool cursor_take(struct cursor *cur, size_t length, const uint8_t **out)
{
	if (length > cursor_left(cur))
		return false;
	*out = cur->pos;
	cur->pos += length;
	return true;
}

static inline bool cursor_copy(struct cursor *cur, size_t length, void *out)
{
	const uint8_t *bytes;
	if (!cursor_take(cur, length, &bytes))
		return false;
	memcpy(out, bytes, length);
	return true;
}

/* Consumes `text` if it comes next. */
static inline bool cursor_skip(struct cursor *cur, const char *text)
{
	size_t length = strlen(text);
	if (length > cursor_left(cur) || memcmp(cur->pos, text, length) != 0)
		return false;
	cur->pos += length;
	return true;
}

/* One to sixteen lower-case hex digits. */
static inline bool cursor_hex(struct cursor *cur, uint64_t *out)
{
	const uint8_t *pos = cur->pos;
	uint64_t value = 0;
	for (; pos < cur->end; pos++) {
		unsigned digit = *pos - '0';
		if (digit > 9 && (digit = *pos - 'a' + 10) - 10 > 5)
			break;
		value = value << 4 | digit;
	}
	if (pos == cur->pos || pos - cur->pos > 16)
		return false;
	cur->pos = pos;
	*out = value;
	return true;
}

/* As many decimal digits as there are; 0 for none. For the kernel's text, whose numbers fit. */
static inline uint64_t cursor_decimal(struct cursor *cur)
{
	uint64_t value = 0;
	for (; cur->pos < cur->end && *cur->pos >= '0' && *cur->pos <= '9'; cur->pos++)
		value = value * 10 + (*cur->pos - '0');
	return value;
}

/* A space and a hex number: the next field of a record. */
static inline bool cursor_field(struct cursor *cur, uint64_t *out)
{
	struct cursor rest = *cur;
	if (!cursor_skip(&rest, " ") || !cursor_hex(&rest, out))
		return false;
	*cur = rest;
	return true;
}

/* Unsigned LEB128. */
static inline bool cursor_varint(struct cursor *cur, uint64_t *out)
{
	uint64_t value = 0;
	const uint8_t *pos = cur->pos;
	for (unsigned shift = 0; shift < 64 && pos < cur->end; shift += 7) {
		value |= (uint64_t)(*pos & 0x7f) << shift;
		if (!(*pos++ & 0x80)) {
			cur->pos = pos;
			*out = value;
			return true;
		}
	}
	return false;
}
