#include "collector/accounting/code_places.h"

#include <stdlib.h>

void code_places_deinit(struct code_places *places)
{
	free(places->all.items);
	pair_map_deinit(&places->buckets);
}

static struct code_place *place_numbered(const struct code_places *places, uint32_t number)
{
	return number ? &places->all.items[number - 1] : NULL;
}

/* The map cannot hold 0, so it has each number plus 1. */
static uint32_t first_number(const struct code_places *places, uint64_t address)
{
	return MAX(pair_map_get(&places->buckets, address / CODE_BUCKET_BYTES, 0), 1) - 1;
}

static void set_first_number(struct code_places *places, uint64_t address, uint32_t number)
{
	pair_map_set(&places->buckets, address / CODE_BUCKET_BYTES, 0, number + 1);
}

struct code_place *code_places_add(struct code_places *places, struct code_place place)
{
	place.next = first_number(places, place.address);
	*ARRAY_APPEND(&places->all) = place;
	places->count++;
	set_first_number(places, place.address, places->all.count);
	return place_numbered(places, places->all.count);
}

/* Works in place: what is added never passes what has been read. */
void code_places_compact(struct code_places *places)
{
	size_t old_count = places->all.count, old_settled_count = places->settled_count;
	pair_map_deinit(&places->buckets);
	places->all.count = places->count = 0;
	for (size_t i = 0; i < old_count; i++) {
		if (places->all.items[i].key)
			code_places_add(places, places->all.items[i]);
		else
			places->settled_count -= i < old_settled_count;
	}
}

void code_places_remove(struct code_places *places, struct code_place *place)
{
	struct code_place *before = NULL;
	for (struct code_place *other = code_places_first(places, place->address); other && other != place;
	     other = code_places_next(places, other))
		before = other;
	if (before)
		before->next = place->next;
	else
		set_first_number(places, place->address, place->next);
	place->key = 0;
	places->count--;
}

struct code_place *code_places_first(const struct code_places *places, uint64_t address)
{
	return place_numbered(places, first_number(places, address));
}

struct code_place *code_places_next(const struct code_places *places, const struct code_place *place)
{
	return place_numbered(places, place->next);
}

struct code_place *code_places_find(const struct code_places *places, uint64_t address)
{
	struct code_place *place = code_places_first(places, address);
	while (place && place->address != address)
		place = code_places_next(places, place);
	return place;
}
