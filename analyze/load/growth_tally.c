#include "analyze/load/growth_tally.h"

#include <stdlib.h>

void growth_tally_deinit(struct growth_tally *growth)
{
	trend_deinit(&growth->trend);
	free(growth->track_of_info.items);
}

/* Sizes matter only for matching older blocks, and telling them apart takes many more tracks. */
static uint32_t find_track(struct growth_tally *growth, uint32_t row, int64_t size, bool mapped)
{
	bool is_matched = mapped ? growth->has_older_frees : growth->has_older_sizes;
	return trend_track(&growth->trend, row, is_matched ? size : 0, mapped);
}

void growth_tally_take_changes(struct growth_tally *growth, const struct balances *heap, const uint32_t *row_of_info)
{
	ARRAY_EXTEND(&growth->track_of_info, growth->has_older_sizes ? heap->accounts.count : 0);
	for (size_t i = 0; i < heap->changed.count; i++) {
		const struct changed_account *before = &heap->changed.items[i];
		const struct account *account = &heap->accounts.items[before->index];
		int64_t calls = account->allocations - before->allocations, blocks = account->live - before->live;
		growth->trend.allocations += calls;
		/* The first sample of a window has the blocks from before it, without their calls. */
		growth->trend.frees += MAX(calls - blocks, 0);
		if (!blocks)
			continue;
		uint32_t unsaved = 0,
			 *track = growth->has_older_sizes ? &growth->track_of_info.items[before->index] : &unsaved;
		if (!*track)
			*track = find_track(growth, row_of_info[before->index], account->bytes, false) + 1;
		trend_change(&growth->trend, *track - 1, blocks * account->bytes);
	}
}

void growth_tally_map(struct growth_tally *growth, uint32_t row, int64_t bytes, bool is_call)
{
	struct trend *trend = &growth->trend;
	trend_change(trend, find_track(growth, row, llabs(bytes), true), bytes);
	trend->allocations += is_call && bytes > 0;
	trend->frees += is_call && bytes < 0;
}

void growth_tally_expect_older(struct growth_tally *growth, bool has_sizes)
{
	growth->has_older_frees = true;
	growth->has_older_sizes |= has_sizes;
}

void growth_tally_free_older(struct growth_tally *growth, uint64_t size, uint64_t blocks, bool mapped)
{
	growth->trend.frees += blocks;
	growth->trend.unsized_frees += size ? 0 : blocks;
	if (size && blocks)
		trend_change(&growth->trend, trend_track(&growth->trend, ROW_OF_OLDER, size, mapped), blocks);
}
