/* Writes records of hex numbers, several times faster than printf. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/format/event_record.h"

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
