#include "common/base/memory.h"

#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/base/macros.h"
#include "common/base/newer_linux.h"
#include "common/base/units.h"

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

/* malloc gives a large block a mapping of its own, with a header before the block. The kernel aligns a mapping whose
 * length is a whole number of huge pages, also when it grows, and so can give it nothing but huge pages. */
enum { HUGE_PAGE_BYTES = 2 << 20, LARGE_BLOCK_BYTES = HUGE_PAGE_BYTES / 2, MALLOC_HEADER_BYTES = 32 };

/* A huge page takes about 0.2 ms, and as many small ones about 1 ms. But it takes 5 ms where the kernel must compact
 * memory for it, or a virtual machine's host must provide it anew. */
enum { SLOW_HUGE_PAGE_NS = 1500 * 1000 };

static _Atomic bool prefers_huge_pages;

void memory_prefer_huge_pages(void)
{
	prefers_huge_pages = true;
	/* Otherwise glibc raises this limit as it goes. */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
}

static bool wants_huge_pages(size_t bytes)
{
	return bytes >= LARGE_BLOCK_BYTES && prefers_huge_pages;
}

static size_t bytes_to_request(size_t count, size_t item_bytes)
{
	size_t bytes;
	if (__builtin_mul_overflow(MAX(count, 1), MAX(item_bytes, 1), &bytes) || bytes > PTRDIFF_MAX)
		out_of_memory();
	if (!wants_huge_pages(bytes))
		return bytes;
	return ALIGN_UP(bytes + MALLOC_HEADER_BYTES, (size_t)HUGE_PAGE_BYTES) - MALLOC_HEADER_BYTES;
}

/* Quick huge pages can run out at any time, so one is timed whenever a block gets more room. */
static void take_huge_page(uintptr_t start, int advice)
{
	uint64_t began_ns = thread_time_ns();
	madvise((void *)start, HUGE_PAGE_BYTES, advice);
	if (thread_time_ns() - began_ns <= SLOW_HUGE_PAGE_NS)
		return;
	prefers_huge_pages = false;
	/* This also holds for the blocks that have been advised already. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

/* `old_bytes` is the room of a large block that has been resized, or 0. */
static void *advised(void *block, size_t bytes, size_t old_bytes)
{
	if (!wants_huge_pages(bytes))
		return block;
	/* The whole of its mapping, which could no longer be resized in one piece otherwise. */
	uintptr_t start = ALIGN_DOWN((uintptr_t)block, (uintptr_t)getpagesize());
	madvise((void *)start, (uintptr_t)block + bytes - start, MADV_HUGEPAGE);
	/* In a new mapping the header has got a small page already. */
	if (!old_bytes)
		take_huge_page(start, MADV_COLLAPSE);
	else if (bytes >= old_bytes + LARGE_BLOCK_BYTES)
		take_huge_page(start + ALIGN_UP(old_bytes, (size_t)HUGE_PAGE_BYTES), MADV_POPULATE_WRITE);
	return block;
}

void *must_calloc(size_t count, size_t item_bytes)
{
	size_t bytes = bytes_to_request(count, item_bytes);
	return advised(checked(calloc(bytes, 1)), bytes, 0);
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
	size_t bytes = bytes_to_request(count, item_bytes);
	if (!wants_huge_pages(bytes))
		return checked(realloc(block, bytes));
	size_t old_bytes = malloc_usable_size(block);
	if (old_bytes >= LARGE_BLOCK_BYTES)
		return advised(checked(realloc(block, bytes)), bytes, old_bytes);
	/* realloc would fill small pages before they could be advised. */
	void *large = advised(checked(malloc(bytes)), bytes, 0);
	if (block)
		memcpy(large, block, old_bytes);
	free(block);
	return large;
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
