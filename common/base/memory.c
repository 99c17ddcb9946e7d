#include "common/base/memory.h"

#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base/macros.h"

enum { HUGE_PAGE_BYTES = 2 << 20, LONG_ARRAY_BYTES = 1 << 20, SPACIOUS_BYTES = 256 << 20 };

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

static bool prefers_huge_pages, has_addresses_to_spare;

static bool is_unlimited(int resource)
{
	struct rlimit limit;
	return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

/* Whether pages that are never touched count against no limit. */
static bool untouched_pages_are_free(void)
{
	FILE *setting = fopen("/proc/sys/vm/overcommit_memory", "re");
	if (!setting)
		return false;
	bool is_strict = getc(setting) == '2';
	fclose(setting);
	return !is_strict && is_unlimited(RLIMIT_AS) && is_unlimited(RLIMIT_DATA);
}

void memory_prefer_huge_pages(void)
{
	prefers_huge_pages = true;
	has_addresses_to_spare = untouched_pages_are_free();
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

/* An array that grows in steps moves out of line with huge pages each time, and so gets few of them. Hence one that has
 * become large is given addresses for a long time to come. Returns NULL if there are none. */
static void *move_to_huge_pages(void *items, size_t used_bytes)
{
	void *room;
	if (posix_memalign(&room, HUGE_PAGE_BYTES, SPACIOUS_BYTES) != 0)
		return NULL;
	madvise(room, SPACIOUS_BYTES, MADV_HUGEPAGE);
	if (used_bytes)
		memcpy(room, items, used_bytes);
	free(items);
	return room;
}

void *array_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
	size_t old_capacity = items ? *capacity : 0, spacious_capacity = SPACIOUS_BYTES / item_bytes;
	*capacity = MAX(wanted, *capacity + *capacity / 2 + 8);
	if (has_addresses_to_spare && *capacity >= LONG_ARRAY_BYTES / item_bytes && *capacity <= spacious_capacity) {
		void *moved = move_to_huge_pages(items, old_capacity * item_bytes);
		if (moved) {
			*capacity = spacious_capacity;
			return moved;
		}
	}
	return must_realloc(items, *capacity, item_bytes);
}
