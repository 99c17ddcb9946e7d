#include "analyze/load/growth_tally.h"

#include <stdlib.h>

void growth_tally_deinit(struct growth_tally *growth)
{
	trend_deinit(&growth->trend);
	free(growth->infos.items);
}

/* Sizes matter only for matching older blocks, and telling them apart takes many more tracks. */
static uint32_t find_track(struct growth_tally *growth, uint32_t row, int64_t size, bool mapped)
{
	return trend_track(&growth->trend, row, growth->has_older_frees ? size : 0, mapped);
}

void growth_tally_take_changes(struct growth_tally *growth, const struct balances *heap, const uint32_t *row_of_info)
{
	ARRAY_EXTEND(&growth->infos, heap->accounts.count);
	for (size_t i = 0; i < heap->changed.count; i++) {
		uint32_t index = heap->changed.items[i];
		const struct account *account = &heap->accounts.items[index];
		struct sampled_info *info = &growth->infos.items[index];
		int64_t calls = account->allocations - info->allocations,
			blocks = account->live - account->live_at_sample;
		info->allocations = account->allocations;
		growth->trend.allocations += calls;
		/* The first sample of a window has the blocks from before it, without their calls. */
		growth->trend.frees += MAX(calls - blocks, 0);
		if (!blocks)
			continue;
		if (!info->track)
			info->track = find_track(growth, row_of_info[index], account->bytes, false) + 1;
		trend_change(&growth->trend, info->track - 1, blocks * account->bytes);
	}
}

void growth_tally_map(struct growth_tally *growth, uint32_t row, int64_t bytes)
{
	struct trend *trend = &growth->trend;
	trend_change(trend, find_track(growth, row, llabs(bytes), true), bytes);
	trend->allocations += bytes > 0;
	trend->frees += bytes < 0;
}

void growth_tally_free_older(struct growth_tally *growth, uint64_t size, uint64_t blocks, bool mapped)
{
	growth->has_older_frees = true;
	growth->trend.frees += blocks;
	growth->unsized_frees += size ? 0 : blocks;
	if (size && blocks)
		trend_change(&growth->trend, trend_track(&growth->trend, ROW_OF_OLDER, size, mapped), blocks);
}
