/* Closes the allocation infos that a recording has promised not to name again. See closed_infos.h. */
#include "analyze/load/tally.h"
#include "common/base/cleanup.h"

/* Those that stay need a table from id to index, which costs more than a few closed infos save. Each row also needs a
 * sum of its closed ones, which is as large as an info. */
static bool frees_enough(const struct tally *tally)
{
	enum { LEAST_SHARE = 4 };
	size_t idle_count = 0;
	for (size_t i = 0; i < tally->closed.promised_count; i++)
		idle_count += !tally->heap.accounts.items[i].live;
	return idle_count >= tally->closed.promised_count / LEAST_SHARE + tally->profile->rows.count;
}

bool tally_can_close_infos(struct tally *tally)
{
	struct closed_infos *closed = &tally->closed;
	/* A search's results name infos by their indices. */
	if (closed->promised_count <= 2 * closed->passed_count || tally->search.searched || tally->records.is_carrying)
		return false;
	closed->passed_count = closed->promised_count;
	return frees_enough(tally);
}

static void add_calls(struct closed_calls *sum, const struct closed_calls *calls)
{
	sum->allocations += calls->allocations;
	sum->temporary += calls->temporary;
	sum->bytes += calls->bytes;
}

static void add_row(struct closed_infos *closed, uint32_t row, uint32_t thread, const struct closed_calls *calls)
{
	uint32_t id = pair_map_get(&closed->row_ids, row, thread);
	if (!id) {
		*ARRAY_APPEND(&closed->by_row) = (struct closed_row){ .row = row, .thread = thread };
		pair_map_set(&closed->row_ids, row, thread, id = closed->by_row.count);
	}
	add_calls(&closed->by_row.items[id - 1].calls, calls);
}

static void add_size(struct closed_infos *closed, uint64_t size, uint32_t row, uint64_t allocations)
{
	uint32_t id = pair_map_get(&closed->size_ids, size, row);
	if (!id) {
		*ARRAY_APPEND(&closed->sizes) = (struct closed_size){ .size = size, .row = row };
		pair_map_set(&closed->size_ids, size, row, id = closed->sizes.count);
	}
	closed->sizes.items[id - 1].allocations += allocations;
}

static void close_info(struct tally *tally, size_t index)
{
	struct closed_infos *closed = &tally->closed;
	const struct account *account = &tally->heap.accounts.items[index];
	const struct allocation_info *info = &tally->records.infos.items[index];
	struct sampling sampling = record_reader_sampling(&tally->records, index);
	size_t row = tally->row_of_info.items[index];
	int64_t temporary = packed_array_get(&tally->temporary_of_info, index);
	struct closed_calls calls = { account->allocations * sampling.weight, temporary * sampling.weight,
				      account->allocations * (uint64_t)info->bytes };
	if (!calls.allocations)
		return;
	add_row(closed, row, tally->options->thread_rows ? info->thread : 0, &calls);
	if (!tally_passes_filter(tally, tally->profile->rows.items[row].stack))
		return;
	ARRAY_EXTEND(&closed->by_thread, (size_t)info->thread + 1);
	add_calls(&closed->by_thread.items[info->thread], &calls);
	if (tally->options->sizes)
		add_size(closed, sampling.size, row, calls.allocations);
}

static bool must_stay(const struct tally *tally, size_t index)
{
	const struct account *account = &tally->heap.accounts.items[index];
	return index >= tally->closed.promised_count || account->live || balances_live_at_start(&tally->heap, index) ||
	       balances_live_at_peak(&tally->heap, account);
}

/* An array that ends early stands for zeros from there on. */
static size_t keep_items(void *items, size_t count, size_t item_bytes, const uint32_t *kept, size_t kept_count)
{
	size_t i = 0;
	for (; i < kept_count && kept[i] < count; i++)
		memmove((char *)items + i * item_bytes, (char *)items + kept[i] * item_bytes, item_bytes);
	return i;
}

#define KEEP(array) ((array).count = keep_items((array).items, (array).count, sizeof *(array).items, kept, count))

void tally_close_infos(struct tally *tally)
{
	struct balances *heap = &tally->heap;
	bool is_measuring = tally->phase != BEFORE_WINDOW && !tally_is_searching(tally);
	if (is_measuring)
		tally_take_changes(tally);
	AUTO_FREE uint32_t *kept = must_calloc(heap->accounts.count, sizeof *kept);
	size_t count = 0, moved_count = 0;
	heap->changed.count = 0;
	for (size_t index = 0; index < heap->accounts.count; index++) {
		if (!must_stay(tally, index)) {
			if (is_measuring)
				close_info(tally, index);
			else
				tally->closed.lacks_some = true;
			continue;
		}
		/* Changes are left only before the window, where there has been no sample. */
		if (heap->accounts.items[index].stamp >= heap->sample_clock)
			*ARRAY_APPEND(&heap->changed) = (struct changed_account){ .index = count };
		kept[count++] = index;
		moved_count += index < tally->closed.promised_count;
	}
	record_reader_move_infos(&tally->records, kept, moved_count, tally->closed.promised_count);
	KEEP(tally->records.infos);
	KEEP(tally->records.samplings);
	KEEP(heap->accounts);
	KEEP(heap->live_at_start);
	struct packed_array *temporary = &tally->temporary_of_info;
	temporary->count = keep_items(temporary->items, temporary->count, temporary->item_bytes, kept, count);
	KEEP(tally->row_of_info);
	KEEP(tally->balance_of_info);
	KEEP(tally->slices.account_of_info);
	KEEP(tally->outlived);
	KEEP(tally->growth.track_of_info);
	tally->closed.promised_count = 0;
	tally->closed.passed_count = moved_count;
	tally->last_allocated_info = UINT64_MAX;
}
