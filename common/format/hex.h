/* Writes records of hex numbers, several times faster than printf. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "common/base/buffer.h"

enum { HEX_FIELD_MAX_BYTES = 17 };

/* Writes a space and the number, and returns their end. */
static inline char *write_hex_field(char *out, uint64_t value)
{
	int digits = (67 - __builtin_clzll(value | 1)) / 4;
	*out = ' ';
	for (int i = digits; i > 0; i--, value >>= 4)
		out[i] = "0123456789abcdef"[value & 15];
	return out + 1 + digits;
}

static inline void append_hex_field(struct buffer *out, uint64_t value)
{
	char *end = write_hex_field(buffer_reserve(out, HEX_FIELD_MAX_BYTES), value);
	out->length = end - out->bytes;
}

static inline void append_hex_record(struct buffer *out, const char *name, const uint64_t *fields, size_t count)
{
	char *end = stpcpy(buffer_reserve(out, strlen(name) + count * HEX_FIELD_MAX_BYTES + 1), name);
	for (size_t i = 0; i < count; i++)
		end = write_hex_field(end, fields[i]);
	*end++ = '\n';
	out->length = end - out->bytes;
}
