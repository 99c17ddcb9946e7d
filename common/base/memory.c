#include "common/base/memory.h"

#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/base/newer_linux.h"

void out_of_memory(void)
{
	fprintf(stderr, "%s: out of memory; free some, or raise the memory limit\n", program_invocation_short_name);
	_exit(1);
}

static void *checked(void *block)
{
	if (!block)
		out_of_memory();
	return block;
}

static bool prefers_huge_pages;

void memory_prefer_huge_pages(void)
{
	prefers_huge_pages = true;
}

static void *advised(void *block)
{
	enum { LARGE_BYTES = 4 << 20 };
	if (!prefers_huge_pages || malloc_usable_size(block) < LARGE_BYTES)
		return block;
	/* The whole of its mapping, which could no longer be resized in one piece otherwise. */
	uintptr_t start = ALIGN_DOWN((uintptr_t)block, (uintptr_t)getpagesize());
	madvise((void *)start, (uintptr_t)block + malloc_usable_size(block) - start, MADV_HUGEPAGE);
	return block;
}

void *must_calloc(size_t count, size_t item_bytes)
{
	return advised(checked(calloc(MAX(count, 1), MAX(item_bytes, 1))));
}

void *must_calloc_populated(size_t count, size_t item_bytes)
{
	/* Smaller blocks mostly come from memory that has been used before. */
	enum { LARGE_BYTES = 128 << 10 };
	char *block = must_calloc(count, item_bytes);
	uintptr_t start = ALIGN_DOWN((uintptr_t)block, (uintptr_t)getpagesize());
	if (count * item_bytes >= LARGE_BYTES)
		madvise((void *)start, (uintptr_t)block + count * item_bytes - start, MADV_POPULATE_WRITE);
	return block;
}

void *must_realloc(void *block, size_t count, size_t item_bytes)
{
	return advised(checked(reallocarray(block, MAX(count, 1), MAX(item_bytes, 1))));
}

char *must_strdup(const char *text)
{
	return checked(strdup(text));
}

char *must_strndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *must_format_hex(const void *bytes, size_t length)
{
	char *hex = must_calloc(length + 1, 2);
	for (size_t i = 0; i < length; i++)
		snprintf(hex + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
	return hex;
}

char *must_vformat(const char *format, va_list args)
{
	char *text;
	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *must_format(const char *format, ...)
{
	return FORMAT_ARGUMENTS(format);
}

void *array_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
	*capacity = MAX(wanted, *capacity + *capacity / 2 + 8);
	return must_realloc(items, *capacity, item_bytes);
}
