/* Takes a tally from one part of a recording to the next. */
#include "analyze/load/tally.h"

/* No sample is taken until the next part has carried them in again, so growth and the history see no change. */
static void take_blocks_away(struct tally *tally)
{
	struct balances *heap = &tally->heap;
	tally_take_changes(tally);
	uint64_t frees = tally->growth.trend.frees;
	for (size_t i = 0; i < heap->accounts.count; i++)
		balances_change(heap, &heap->accounts.items[i], -heap->accounts.items[i].live);
	tally_take_changes(tally);
	tally->growth.trend.frees = frees;
}

static void take_mappings_away(struct tally *tally)
{
	for (size_t i = 0; i < tally->mappings.accounts.count; i++)
		growth_tally_map(&tally->growth, tally->mapping_sources.items[i].row,
				 -tally->mappings.accounts.items[i].live, false);
}

void tally_leave_part(struct tally *tally)
{
	if (tally->phase != BEFORE_WINDOW)
		take_blocks_away(tally);
	take_mappings_away(tally);
	slice_tally_empty(&tally->slices);
	for (size_t i = 0; i < tally->site_balances.count; i++)
		tally->site_balances.items[i].live_bytes = 0;
	tally_drop_file(tally);
	tally->earlier_parts++;
}
