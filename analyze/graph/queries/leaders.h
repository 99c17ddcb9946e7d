/* Keeps the items with the highest weights, out of any number. Start with only `limit` set. */
#pragma once

#include <stdint.h>

#include "common/base/memory.h"

struct leader {
	uint64_t weight;
	uint32_t item;
};

struct leaders {
	size_t limit, offered;
	ARRAY(struct leader) list;
	uint64_t bar; /* Once the list has been cut, what an item must beat. */
};

void leaders_deinit(struct leaders *leaders);

/* Offer items in rising order: of those with one weight, the lowest win. */
void leaders_offer(struct leaders *leaders, uint32_t item, uint64_t weight);

/* Leaves at most `limit` in the list, highest first. */
void leaders_settle(struct leaders *leaders);
