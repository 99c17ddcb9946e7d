/* Writes unsigned LEB128, which cursor_varint() reads. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

enum { VARINT_MAX_BYTES = 10 };

/* Returns the end of what it wrote. */
static inline uint8_t *write_varint(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out = value;
	return out + 1;
}

static inline void append_varint(struct buffer *out, uint64_t value)
{
	uint8_t *start = (uint8_t *)buffer_reserve(out, VARINT_MAX_BYTES);
	out->length += write_varint(start, value) - start;
}
