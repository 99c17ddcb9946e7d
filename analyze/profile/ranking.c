#include <stdlib.h>

#include "analyze/profile/profile.h"

struct ranked {
	uint64_t magnitude;
	uint32_t index;
};

static int compare_ranked(const void *left_item, const void *right_item)
{
	const struct ranked *left = left_item, *right = right_item;
	return COMPARE(right->magnitude, left->magnitude) ?: COMPARE(left->index, right->index);
}

typedef ARRAY(struct ranked) ranked_list;

static void add_unless_zero(ranked_list *order, uint32_t index, int64_t value)
{
	if (value)
		*ARRAY_APPEND(order) = (struct ranked){ value < 0 ? -value : value, index };
}

/* Most items take one comparison, to the last of the few that lead. */
static void sort_first_few(ranked_list *order, size_t few)
{
	struct ranked *items = order->items;
	for (size_t i = 1; few && i < order->count; i++) {
		struct ranked item = items[i];
		size_t at = MIN(i, few);
		if (compare_ranked(&item, &items[at - 1]) > 0)
			continue;
		items[i] = items[--at];
		for (; at && compare_ranked(&item, &items[at - 1]) < 0; at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

/* Releases the list. */
static struct ranking sort_into_ranking(ranked_list *order, size_t sorted_count)
{
	enum { FEW = 32 };
	if (sorted_count <= FEW)
		sort_first_few(order, sorted_count);
	else
		ARRAY_SORT(order, compare_ranked);
	struct ranking ranking = { must_calloc(order->count, sizeof *ranking.items), order->count };
	for (size_t i = 0; i < order->count; i++)
		ranking.items[i] = order->items[i].index;
	free(order->items);
	return ranking;
}

static struct ranking rank_packed(const struct packed_array *array)
{
	ranked_list order = { 0 };
	for (size_t i = 0; i < array->count; i++)
		add_unless_zero(&order, i, packed_array_get(array, i));
	return sort_into_ranking(&order, SIZE_MAX);
}

/* Ranks by the int64_t at `offset` within each item. */
static struct ranking rank(const void *items, size_t count, size_t item_bytes, size_t offset, size_t sorted_count)
{
	ranked_list order = { 0 };
	for (size_t i = 0; i < count; i++)
		add_unless_zero(&order, i, *(const int64_t *)((const char *)items + i * item_bytes + offset));
	return sort_into_ranking(&order, sorted_count);
}

#define RANK(array, field, sorted_count) \
	rank((array).items, (array).count, sizeof *(array).items, offsetof(__typeof__(*(array).items), field), \
	     sorted_count)

struct ranking profile_rank_sites(const struct profile *profile, enum cost cost, size_t sorted_count)
{
	return RANK(profile->sites, costs.of[cost], sorted_count);
}

struct ranking profile_rank_rows(const struct profile *profile, enum cost cost)
{
	return rank_packed(&profile->row_costs[cost]);
}

struct ranking profile_rank_threads(const struct profile *profile, enum cost cost)
{
	return RANK(profile->threads, costs.of[cost], SIZE_MAX);
}

struct ranking profile_rank_growth(const struct profile *profile)
{
	return RANK(profile->sites, growth.bytes_per_second, SIZE_MAX);
}

struct ranking profile_rank_growing_rows(const struct profile *profile)
{
	return rank_packed(&profile->row_grown_bytes);
}
