/* Keeps a reader's memory in step with live blocks and distinct stacks, however many sizes and thread names there are.
 *
 * A `#forget` record promises that the allocation infos without live blocks will not be named again. Those that also
 * had none at the window's start or at the peak are closed: their calls are added to sums by row and by thread, and
 * they leave every array that has an item for each info. The others move up, so an info's index is no longer its id. */
#pragma once

#include <stdlib.h>

#include "common/base/memory.h"
#include "common/base/pair_map.h"

/* Calls are counted in FILE_WEIGHT_UNITs. */
struct closed_calls {
	uint64_t allocations, temporary, bytes;
};

struct closed_row {
	uint32_t row, thread; /* The thread is a string id, and 0 unless `thread_rows` are wanted. */
	struct closed_calls calls;
};

struct closed_size {
	uint64_t size, allocations;
	uint32_t row;
};

/* Empty when zeroed. */
struct closed_infos {
	size_t promised_count; /* The promise covers this many infos, from the first. 0 once it has been used. */
	size_t passed_count;   /* Of the infos that were looked at last time, those that stayed. */
	bool lacks_some;       /* Infos that were closed before the window have left no trace. */
	ARRAY(struct closed_row) by_row;
	ARRAY(struct closed_calls) by_thread; /* By string id, of the rows that pass the filter. */
	ARRAY(struct closed_size) sizes;      /* Only for a histogram. */
	struct pair_map row_ids, size_ids;
};

static inline void closed_infos_deinit(struct closed_infos *closed)
{
	free(closed->by_row.items);
	free(closed->by_thread.items);
	free(closed->sizes.items);
	pair_map_deinit(&closed->row_ids);
	pair_map_deinit(&closed->size_ids);
}
