#include "analyze/load/slice_tally.h"

#include <stdlib.h>
#include <string.h>

/* About ten bytes each. */
enum { CHANGE_LIMIT = 8 << 20 };

void slice_tally_deinit(struct slice_tally *tally)
{
	slices_deinit(&tally->slices);
	free(tally->accounts.items);
	free(tally->account_of_info.items);
	free(tally->changed.items);
	pair_map_deinit(&tally->account_ids);
}

uint32_t slice_tally_account(struct slice_tally *tally, uint32_t row, const char *thread, uint8_t entry)
{
	uint64_t key = (uintptr_t)thread ^ (uint64_t)entry << 56;
	uint32_t id = pair_map_get(&tally->account_ids, key, row);
	if (!id) {
		*ARRAY_APPEND(&tally->slices.accounts) = (struct slice_account){ row, entry, .thread = thread };
		*ARRAY_APPEND(&tally->accounts) = (struct open_account){ 0 };
		pair_map_set(&tally->account_ids, key, row, id = tally->accounts.count);
	}
	return id - 1;
}

int64_t *slice_tally_post(struct slice_tally *tally, uint32_t index, int64_t bytes)
{
	struct open_account *account = &tally->accounts.items[index];
	if (!account->is_changed)
		*ARRAY_APPEND(&tally->changed) = index;
	account->is_changed = true;
	if (account->stamp != tally->clock)
		account->of[SLICE_TO_PEAK] = account->of[SLICE_BYTES];
	account->stamp = tally->clock;
	account->of[SLICE_BYTES] += bytes;
	tally->live_bytes += bytes;
	return account->of;
}

void slice_tally_watch_peak(struct slice_tally *tally)
{
	if (tally->live_bytes <= tally->peak.bytes)
		return;
	tally->peak.bytes = tally->live_bytes;
	tally->peak_awaits_time = true;
	tally->clock++;
}

/* Moves the changes so far into the slice, unless that is NULL, and opens the next one. */
static void take_changes(struct slice_tally *tally, struct slice *slice, uint64_t ms)
{
	for (size_t i = 0; i < tally->changed.count; i++) {
		struct slice_change change = { .account = tally->changed.items[i] };
		struct open_account *account = &tally->accounts.items[change.account];
		memcpy(change.of, account->of, sizeof change.of);
		if (account->stamp != tally->clock)
			change.of[SLICE_TO_PEAK] = change.of[SLICE_BYTES];
		if (slice)
			slice_append(slice, &change);
		*account = (struct open_account){ .live_bytes = account->live_bytes + change.of[SLICE_BYTES],
						  .live_blocks = account->live_blocks + change.of[SLICE_BLOCKS],
						  .mapped_bytes = account->mapped_bytes + change.of[SLICE_MAPPED] };
	}
	tally->changed.count = 0;
	tally->peak = (struct slice_peak){ ms, tally->live_bytes };
	tally->peak_awaits_time = false;
}

void slice_tally_begin(struct slice_tally *tally, uint64_t ms, bool is_late)
{
	if (is_late) {
		take_changes(tally, NULL, ms);
		for (size_t i = 0; i < tally->accounts.count; i++)
			tally->slices.accounts.items[i].live_at_start = tally->accounts.items[i].live_bytes;
		tally->slices.start_bytes = tally->live_bytes;
	}
	tally->peak.ms = ms;
	slice_tally_watch_peak(tally);
	tally->slices.step_ms = FIRST_SLICE_STEP_MS;
	tally->slices.first = ms / FIRST_SLICE_STEP_MS;
	tally->open_until_ms = (tally->slices.first + 1) * FIRST_SLICE_STEP_MS;
}

void slice_tally_empty(struct slice_tally *tally)
{
	for (uint32_t i = 0; i < tally->accounts.count; i++) {
		const struct open_account *account = &tally->accounts.items[i];
		int64_t blocks = account->live_blocks + account->of[SLICE_BLOCKS];
		if (!blocks && !(account->mapped_bytes + account->of[SLICE_MAPPED]))
			continue;
		int64_t *figures = slice_tally_post(tally, i, -account->live_bytes - account->of[SLICE_BYTES]);
		figures[SLICE_BLOCKS] = -account->live_blocks;
		figures[SLICE_MAPPED] = -account->mapped_bytes;
	}
}

static void close_slice(struct slice_tally *tally, uint64_t ms)
{
	struct slice *slice = ARRAY_APPEND(&tally->slices.list);
	*slice = (struct slice){ .peak = tally->peak, .end_bytes = tally->live_bytes };
	take_changes(tally, slice, ms);
	tally->change_count += slice->change_count;
}

/* It doubles the step only between two slices that stay apart, so that the open slice never joins a closed one. */
static void thin_out(struct slice_tally *tally)
{
	struct slices *slices = &tally->slices;
	size_t count = slices->list.count;
	bool is_large = count >= SLICE_LIMIT || (tally->change_count > CHANGE_LIMIT && count > 2 * FEWEST_SLICES);
	if (!is_large || (slices->first + count) % 2)
		return;
	slices_double_step(slices);
	tally->change_count = 0;
	for (size_t i = 0; i < slices->list.count; i++)
		tally->change_count += slices->list.items[i].change_count;
}

bool slice_tally_can_skip(const struct slice_tally *tally, uint64_t end_ms, int64_t high_bytes)
{
	return end_ms < tally->open_until_ms && high_bytes <= tally->peak.bytes;
}

void slice_tally_time(struct slice_tally *tally, uint64_t ms)
{
	struct slices *slices = &tally->slices;
	if (tally->peak_awaits_time)
		tally->peak.ms = ms;
	tally->peak_awaits_time = false;
	while (ms >= tally->open_until_ms) {
		close_slice(tally, ms);
		thin_out(tally);
		tally->open_until_ms = (slices->first + slices->list.count + 1) * slices->step_ms;
	}
}

struct slices slice_tally_finish(struct slice_tally *tally, uint64_t ms)
{
	slice_tally_time(tally, ms);
	close_slice(tally, ms);
	struct slices slices = tally->slices;
	tally->slices = (struct slices){ 0 };
	return slices;
}
