#include "analyze/graph/queries/leaders.h"

#include <stdlib.h>

#include "common/base/macros.h"

void leaders_deinit(struct leaders *leaders)
{
	free(leaders->list.items);
	*leaders = (struct leaders){ 0 };
}

static int compare_leaders(const void *left, const void *right)
{
	const struct leader *a = left, *b = right;
	return COMPARE(b->weight, a->weight) ?: COMPARE(a->item, b->item);
}

void leaders_settle(struct leaders *leaders)
{
	ARRAY_SORT(&leaders->list, compare_leaders);
	if (leaders->list.count > leaders->limit) {
		leaders->list.count = leaders->limit;
		leaders->bar = leaders->limit ? leaders->list.items[leaders->limit - 1].weight : UINT64_MAX;
	}
}

void leaders_offer(struct leaders *leaders, uint32_t item, uint64_t weight)
{
	leaders->offered++;
	if (leaders->bar && weight <= leaders->bar)
		return;
	*ARRAY_APPEND(&leaders->list) = (struct leader){ weight, item };
	if (leaders->list.count / 2 > leaders->limit)
		leaders_settle(leaders);
}
