/* A signed number for each of very many items, stored in as few bytes as the largest of them needs. Numbers are 0 until
 * they are set, and a packed array of zeros takes no memory. Empty when zeroed; not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/macros.h"

struct packed_array {
	void *items;
	size_t count;
	size_t item_bytes; /* 1, 2, 4 or 8, once there are items. */
};

/* Leaves the array empty. */
void packed_array_deinit(struct packed_array *array);

/* For packed_array_set(): lengthens and widens the array until the value fits at the index. */
void packed_array_make_room(struct packed_array *array, size_t index, int64_t value);

ALWAYS_INLINE bool packed_array_item_holds(size_t item_bytes, int64_t value)
{
	return (value < 0 ? ~value : value) >> (8 * item_bytes - 1) == 0;
}

ALWAYS_INLINE int64_t packed_array_get(const struct packed_array *array, size_t index)
{
	if (index >= array->count)
		return 0;
	switch (array->item_bytes) {
	case sizeof(int8_t):
		return ((const int8_t *)array->items)[index];
	case sizeof(int16_t):
		return ((const int16_t *)array->items)[index];
	case sizeof(int32_t):
		return ((const int32_t *)array->items)[index];
	default:
		return ((const int64_t *)array->items)[index];
	}
}

ALWAYS_INLINE void packed_array_set(struct packed_array *array, size_t index, int64_t value)
{
	if (UNLIKELY(index >= array->count || !packed_array_item_holds(array->item_bytes, value))) {
		if (!value)
			return;
		packed_array_make_room(array, index, value);
	}
	switch (array->item_bytes) {
	case sizeof(int8_t):
		((int8_t *)array->items)[index] = (int8_t)value;
		break;
	case sizeof(int16_t):
		((int16_t *)array->items)[index] = (int16_t)value;
		break;
	case sizeof(int32_t):
		((int32_t *)array->items)[index] = (int32_t)value;
		break;
	default:
		((int64_t *)array->items)[index] = value;
	}
}

/* For packed_array_add(): the same, where the array must grow. */
void packed_array_add_anywhere(struct packed_array *array, size_t index, int64_t amount);

#define PACKED_TRY_ADD(type, array, index, amount) \
	({ \
		__typeof__(type) *item_ = (__typeof__(type) *)(array)->items + (index), sum_; \
		LIKELY(!__builtin_add_overflow((int64_t)*item_, amount, &sum_)) && (*item_ = sum_, true); \
	})

/* A sum that overflows wraps around. */
ALWAYS_INLINE void packed_array_add(struct packed_array *array, size_t index, int64_t amount)
{
	if (!amount)
		return;
	size_t bytes = array->item_bytes;
	if (UNLIKELY(index >= array->count) ||
	    !(bytes == sizeof(int8_t)    ? PACKED_TRY_ADD(int8_t, array, index, amount)
	      : bytes == sizeof(int32_t) ? PACKED_TRY_ADD(int32_t, array, index, amount)
	      : bytes == sizeof(int16_t) ? PACKED_TRY_ADD(int16_t, array, index, amount)
					 : PACKED_TRY_ADD(int64_t, array, index, amount)))
		packed_array_add_anywhere(array, index, amount);
}

/* The first index from `first` on whose number is further from 0 than `magnitude`, or else SIZE_MAX. */
size_t packed_array_find_beyond(const struct packed_array *array, size_t first, uint64_t magnitude);

/* Returns the number and leaves 0 in its place. */
ALWAYS_INLINE int64_t packed_array_take(struct packed_array *array, size_t index)
{
	int64_t value = packed_array_get(array, index);
	packed_array_set(array, index, 0);
	return value;
}
