/* Allocation outside the profiled program. Running out of memory ends the command with a message and status 1;
 * parsers keep far from that by refusing input past their limits. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define MUST_ALLOCATE __attribute__((returns_nonnull, warn_unused_result))

__attribute__((noreturn)) void out_of_memory(void);

void *must_calloc(size_t count, size_t item_bytes) MUST_ALLOCATE;
/* For a hash table that is about to be filled. Otherwise each page would fault twice, being read before it is written.
 */
void *must_calloc_populated(size_t count, size_t item_bytes) MUST_ALLOCATE;
void *must_realloc(void *block, size_t count, size_t item_bytes) MUST_ALLOCATE;
char *must_strdup(const char *text) MUST_ALLOCATE;
char *must_strndup(const char *text, size_t length) MUST_ALLOCATE;
char *must_format(const char *format, ...) MUST_ALLOCATE __attribute__((format(printf, 1, 2)));
char *must_format_hex(const void *bytes, size_t length) MUST_ALLOCATE;
char *must_vformat(const char *format, va_list args) MUST_ALLOCATE __attribute__((format(printf, 1, 0)));

/* In a variadic function whose last named parameter is `format`: its text, which the caller frees. */
#define FORMAT_ARGUMENTS(format) \
	({ \
		va_list args_; \
		va_start(args_, format); \
		char *text_ = must_vformat(format, args_); \
		va_end(args_); \
		text_; \
	})

/* From now on, large blocks get huge pages, until one of those is slow to come. For commands that fill large tables
 * quickly or go through them in no order, at the price of up to 2 MiB for each such block. */
void memory_prefer_huge_pages(void);

/* A growing array, empty when zeroed. Release it with free(array.items). */
#define ARRAY(type) \
	struct { \
		__typeof__(type) *items; \
		size_t count, capacity; \
	}

/* Returns the items, moved to where `wanted` of them fit. New room is not cleared. */
void *array_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes) MUST_ALLOCATE;

#define ARRAY_RESERVE(array, wanted) \
	((wanted) > (array)->capacity || !(array)->items \
		 ? (void)((array)->items = \
				  array_grow((array)->items, &(array)->capacity, (wanted), sizeof *(array)->items)) \
		 : (void)0)

/* Appends one item and gives its address, valid until the array next grows. */
#define ARRAY_APPEND(array) \
	(__builtin_expect((array)->count < (array)->capacity, 1) ? (void)0 : ARRAY_RESERVE(array, (array)->count + 1), \
	 &(array)->items[(array)->count++])

/* Appends zeroed items until there are `wanted`. */
#define ARRAY_EXTEND(array, wanted) \
	while ((array)->count < (wanted)) \
	__builtin_memset(ARRAY_APPEND(array), 0, sizeof *(array)->items)

/* qsort() may not be given the NULL of an empty array. */
#define ARRAY_SORT(array, compare) \
	((array)->count ? qsort((array)->items, (array)->count, sizeof *(array)->items, compare) : (void)0)

/* In an array where the condition holds for the first items and for none after them: how many those are. The condition
 * sees the item as `*item`. */
#define ARRAY_PARTITION_POINT(array, condition) \
	({ \
		size_t low_ = 0; \
		for (size_t high_ = (array)->count; low_ < high_;) { \
			size_t middle_ = low_ + (high_ - low_) / 2; \
			const __typeof__(*(array)->items) *item = &(array)->items[middle_]; \
			(void)((condition) ? (low_ = middle_ + 1) : (high_ = middle_)); \
		} \
		low_; \
	})
