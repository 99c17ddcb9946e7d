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
	for (size_t i = 0; i < array->count; i++)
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
