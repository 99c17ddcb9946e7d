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

/* A sum that overflows wraps around. */
ALWAYS_INLINE void packed_array_add(struct packed_array *array, size_t index, int64_t amount)
{
	if (amount)
		packed_array_set(array, index, (int64_t)((uint64_t)packed_array_get(array, index) + (uint64_t)amount));
}

/* Returns the number and leaves 0 in its place. */
ALWAYS_INLINE int64_t packed_array_take(struct packed_array *array, size_t index)
{
	int64_t value = packed_array_get(array, index);
	packed_array_set(array, index, 0);
	return value;
}
