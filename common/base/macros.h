/* Small macros with no dependencies, safe inside the profiled program too. */
#pragma once

#include <stddef.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define UNUSED __attribute__((unused))

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

/* -1, 0 or 1, for sorting. Several keys chain as `COMPARE(a->x, b->x) ?: COMPARE(a->y, b->y)`. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define ALIGN_DOWN(value, unit) ((value) / (unit) * (unit))
#define ALIGN_UP(value, unit) ALIGN_DOWN((value) + (unit)-1, unit)

/* Finds the struct that holds a member, as a callback must find its owner. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
