#include "collector/accounting/birth_clock.h"

#include <stdlib.h>

#include "common/base/cleanup.h"

enum { MOST_EPOCHS = 1 << 20, EXACT_MS = 1 << 30, SECOND_MS = 1000 };

void birth_clock_deinit(struct birth_clock *clock)
{
	free(clock->epoch_starts.items);
}

static uint32_t encode(uint64_t coarse_end_ms, struct birth birth)
{
	uint64_t coarse_ms = MIN(birth.ms, coarse_end_ms);
	return coarse_ms / SECOND_MS + (birth.ms - coarse_ms) + birth.epoch;
}

struct birth birth_clock_decode(const struct birth_clock *clock, uint32_t birth)
{
	uint32_t epoch = ARRAY_PARTITION_POINT(&clock->epoch_starts, *item <= birth);
	uint64_t ticks = birth - epoch, seconds = MIN(ticks, clock->coarse_end_ms / SECOND_MS);
	return (struct birth){ seconds * SECOND_MS + (ticks - seconds), epoch };
}

static void coarsen(struct birth_clock *clock, uint64_t end_ms, struct block_table *blocks)
{
	struct block *block;
	for (size_t position = 0; (block = block_table_next(blocks, &position));)
		block->birth = encode(end_ms, birth_clock_decode(clock, block->birth));
	size_t epochs = clock->epoch_starts.count;
	AUTO_FREE uint32_t *starts = must_calloc(epochs, sizeof *starts);
	for (size_t i = 0; i < epochs; i++)
		starts[i] = encode(end_ms, birth_clock_decode(clock, clock->epoch_starts.items[i]));
	for (size_t i = 0; i < epochs; i++)
		clock->epoch_starts.items[i] = starts[i];
	clock->coarse_end_ms = end_ms;
	clock->recent = MAX(encode(end_ms, (struct birth){ end_ms, epochs }), epochs ? starts[epochs - 1] : 0);
}

void birth_clock_set(struct birth_clock *clock, uint64_t now_ms, struct block_table *blocks)
{
	if (now_ms - clock->coarse_end_ms > UINT64_C(2) * EXACT_MS)
		coarsen(clock, (now_ms - EXACT_MS) / SECOND_MS * SECOND_MS, blocks);
	clock->now = encode(clock->coarse_end_ms, (struct birth){ now_ms, clock->epoch_starts.count });
}

bool birth_clock_start_epoch(struct birth_clock *clock)
{
	if (clock->epoch_starts.count == MOST_EPOCHS)
		return false;
	*ARRAY_APPEND(&clock->epoch_starts) = clock->recent = ++clock->now;
	return true;
}
