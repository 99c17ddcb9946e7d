#include <stdlib.h>

#include "analyze/profile/profile.h"
#include "common/base/cleanup.h"

struct ranked {
	uint64_t magnitude;
	uint32_t index;
};

static int compare_ranked(const void *left_item, const void *right_item)
{
	const struct ranked *left = left_item, *right = right_item;
	return COMPARE(right->magnitude, left->magnitude) ?: COMPARE(left->index, right->index);
}

/* Ranks by the int64_t at `offset` within each item. */
static struct ranking rank(const void *items, size_t count, size_t item_bytes, size_t offset)
{
	AUTO_FREE struct ranked *order = must_calloc(count, sizeof *order);
	size_t used = 0;
	for (size_t i = 0; i < count; i++) {
		int64_t value = *(const int64_t *)((const char *)items + i * item_bytes + offset);
		if (value)
			order[used++] = (struct ranked){ value < 0 ? -value : value, i };
	}
	qsort(order, used, sizeof *order, compare_ranked);
	struct ranking ranking = { must_calloc(used, sizeof *ranking.items), used };
	for (size_t i = 0; i < used; i++)
		ranking.items[i] = order[i].index;
	return ranking;
}

#define RANK(array, field) \
	rank((array).items, (array).count, sizeof *(array).items, offsetof(__typeof__(*(array).items), field))

struct ranking profile_rank_sites(const struct profile *profile, enum cost cost)
{
	return RANK(profile->sites, costs.of[cost]);
}

struct ranking profile_rank_rows(const struct profile *profile, enum cost cost)
{
	return RANK(profile->rows, costs.of[cost]);
}

struct ranking profile_rank_threads(const struct profile *profile, enum cost cost)
{
	return RANK(profile->threads, costs.of[cost]);
}

struct ranking profile_rank_growth(const struct profile *profile)
{
	return RANK(profile->sites, growth.bytes_per_second);
}

struct ranking profile_rank_growing_rows(const struct profile *profile)
{
	return RANK(profile->rows, grown_bytes);
}
