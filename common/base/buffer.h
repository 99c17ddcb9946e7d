/* A growing run of bytes, empty when zeroed. */
#pragma once

#include <stddef.h>

struct buffer {
	char *bytes;
	size_t length, capacity;
};

void buffer_deinit(struct buffer *buffer);

/* Makes room for `extra` more bytes and returns where they go. The caller then advances `length`. */
char *buffer_reserve(struct buffer *buffer, size_t extra) __attribute__((returns_nonnull));

void buffer_append(struct buffer *buffer, const void *bytes, size_t length);

/* Leaves a NUL after the text, outside `length`. */
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
