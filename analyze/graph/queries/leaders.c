#include "analyze/graph/queries/leaders.h"

#include <stdlib.h>

void leaders_deinit(struct leaders *leaders)
{
	free(leaders->list.items);
	*leaders = (struct leaders){ 0 };
}

static int compare_leaders(const void *left, const void *right)
{
	const struct leader *a = left, *b = right;
	if (a->score != b->score)
		return a->score > b->score ? -1 : 1;
	return (a->item > b->item) - (a->item < b->item);
}

void leaders_settle(struct leaders *leaders)
{
	if (leaders->list.count)
		qsort(leaders->list.items, leaders->list.count, sizeof *leaders->list.items, compare_leaders);
	if (leaders->list.count > leaders->limit) {
		leaders->list.count = leaders->limit;
		leaders->bar = leaders->limit ? leaders->list.items[leaders->limit - 1].score : UINT64_MAX;
	}
}

void leaders_offer(struct leaders *leaders, uint32_t item, uint64_t score)
{
	leaders->offered++;
	if (leaders->bar && score <= leaders->bar)
		return;
	*ARRAY_APPEND(&leaders->list) = (struct leader){ score, item };
	if (leaders->list.count / 2 > leaders->limit)
		leaders_settle(leaders);
}
