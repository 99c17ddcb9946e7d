#include "common/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/memory.h"

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){ 0 };
}

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (!buffer->bytes || extra > buffer->capacity - buffer->length)
		buffer->bytes = array_grow(buffer->bytes, &buffer->capacity, buffer->length + extra, 1);
	return buffer->bytes + buffer->length;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
	if (length == 0)
		return;
	memcpy(buffer_reserve(buffer, length), bytes, length);
	buffer->length += length;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t wanted = 128;;) {
		char *end = buffer_reserve(buffer, wanted);
		size_t room = buffer->capacity - buffer->length;
		va_list args;
		va_start(args, format);
		int length = vsnprintf(end, room, format, args);
		va_end(args);
		if (length < 0)
			out_of_memory();
		if ((size_t)length < room) {
			buffer->length += length;
			return;
		}
		wanted = (size_t)length + 1;
	}
}
