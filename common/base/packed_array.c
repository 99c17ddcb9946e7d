#include "common/base/packed_array.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/memory.h"

void packed_array_deinit(struct packed_array *array)
{
	free(array->items);
	*array = (struct packed_array){ 0 };
}

static void widen(struct packed_array *array, size_t item_bytes)
{
	struct packed_array wide = { must_calloc(array->count, item_bytes), array->count, item_bytes };
	for (size_t i = 0; (i = packed_array_find_beyond(array, i, 0)) != SIZE_MAX; i++)
		packed_array_set(&wide, i, packed_array_get(array, i));
	free(array->items);
	*array = wide;
}

/* New items must be cleared, which makes them resident, so this takes smaller steps than array_grow(). */
static void lengthen(struct packed_array *array, size_t wanted)
{
	size_t count = MAX(wanted, array->count + array->count / 8 + 64), item_bytes = array->item_bytes;
	array->items = must_realloc(array->items, count, item_bytes);
	memset((char *)array->items + array->count * item_bytes, 0, (count - array->count) * item_bytes);
	array->count = count;
}

void packed_array_make_room(struct packed_array *array, size_t index, int64_t value)
{
	size_t item_bytes = MAX(array->item_bytes, 1);
	while (!packed_array_item_holds(item_bytes, value))
		item_bytes *= 2;
	if (item_bytes != array->item_bytes)
		widen(array, item_bytes);
	if (index >= array->count)
		lengthen(array, index + 1);
}

void packed_array_add_anywhere(struct packed_array *array, size_t index, int64_t amount)
{
	packed_array_set(array, index, (int64_t)((uint64_t)packed_array_get(array, index) + (uint64_t)amount));
}

/* `item_bytes` is a constant in each caller, which so gets a loop for that width. */
ALWAYS_INLINE size_t find_beyond(struct packed_array array, size_t item_bytes, size_t first, uint64_t magnitude)
{
	array.item_bytes = item_bytes;
	for (size_t i = first; i < array.count; i++)
		if ((uint64_t)packed_array_get(&array, i) + magnitude > 2 * magnitude)
			return i;
	return SIZE_MAX;
}

size_t packed_array_find_beyond(const struct packed_array *array, size_t first, uint64_t magnitude)
{
	if (magnitude > INT64_MAX)
		return SIZE_MAX;
	switch (array->item_bytes) {
	case sizeof(int8_t):
		return find_beyond(*array, sizeof(int8_t), first, magnitude);
	case sizeof(int16_t):
		return find_beyond(*array, sizeof(int16_t), first, magnitude);
	case sizeof(int32_t):
		return find_beyond(*array, sizeof(int32_t), first, magnitude);
	default:
		return find_beyond(*array, sizeof(int64_t), first, magnitude);
	}
}
