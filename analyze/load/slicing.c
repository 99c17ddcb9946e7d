#include "analyze/load/slicing.h"

#include <string.h>

const char *slicing_thread_name(struct thread_choice *choice, struct profile *profile,
				const struct record_reader *records, size_t info)
{
	uint32_t thread = records->infos.items[info].thread;
	const char *name = record_reader_string(records, thread);
	if (!thread)
		return NULL;
	return thread_choice_offer(choice, name) ? profile_intern(profile, name, strlen(name)) : other_threads;
}

void slicing_add_info(struct slice_tally *tally, struct thread_choice *choice, struct profile *profile,
		      const struct record_reader *records, uint32_t row)
{
	size_t index = tally->account_of_info.count;
	const struct allocation_info *info = &records->infos.items[index];
	const char *thread = slicing_thread_name(choice, profile, records, index);
	size_t known_count = tally->accounts.count;
	uint32_t account = slice_tally_account(tally, row, thread, info->trace ? info->entry : ENTRY_UNKNOWN);
	choice->account_count += tally->accounts.count - known_count;
	*ARRAY_APPEND(&tally->account_of_info) = account;
}

void slicing_add_calls(struct slice_tally *tally, const struct record_reader *records, size_t info,
		       struct info_calls calls)
{
	int64_t bytes = records->infos.items[info].bytes, blocks = calls.allocations - calls.frees;
	int64_t weight = (int64_t)record_reader_sampling(records, info).weight;
	int64_t *figures = slice_tally_post(tally, tally->account_of_info.items[info], blocks * bytes);
	figures[SLICE_BLOCKS] += blocks * weight;
	if (records->is_carrying)
		return;
	figures[SLICE_ALLOCATIONS] += calls.allocations * weight;
	figures[SLICE_TEMPORARY] += calls.temporary * weight;
	figures[SLICE_ALLOCATED] += calls.allocations * bytes;
}

void slicing_add_mapping(struct slice_tally *tally, uint32_t row, int64_t bytes)
{
	slice_tally_post(tally, slice_tally_account(tally, row, NULL, ENTRY_UNKNOWN), 0)[SLICE_MAPPED] += bytes;
}
