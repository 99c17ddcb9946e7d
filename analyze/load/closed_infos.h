/* Keeps a reader's memory in step with live blocks and distinct stacks, however many sizes and thread names there are.
 *
 * A `#forget` record promises that the allocation infos without live blocks will not be named again. Those that also
 * had none at the window's start or at the peak are closed: their calls are added to sums by row and by thread, and
 * they leave every array that has an item for each info. The others move up, so an info's index is no longer its id. */
#pragma once

#include <stdbool.h>

#include "common/base/memory.h"
#include "common/base/pair_map.h"

struct tally;

/* Calls are counted in FILE_WEIGHT_UNITs. */
struct closed_calls {
	uint64_t allocations, temporary, bytes;
};

struct closed_size {
	uint64_t size, allocations;
	uint32_t row;
};

/* Empty when zeroed. */
struct closed_infos {
	size_t promised_count; /* The promise covers this many infos, from the first. 0 once it has been used. */
	ARRAY(struct closed_calls) by_row;
	ARRAY(struct closed_calls) by_thread; /* By string id, of the rows that pass the filter. */
	ARRAY(struct closed_size) sizes;      /* Only for a histogram. */
	struct pair_map size_ids;
};

void closed_infos_deinit(struct closed_infos *closed);

/* Whether enough infos have come since the last time to pay for tally_close_infos(). */
bool tally_can_close_infos(const struct tally *tally);

/* The balances must know each account's share of the peak. */
void tally_close_infos(struct tally *tally);
