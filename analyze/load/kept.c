/* Tells the blocks that a window kept from those that were live before it. A free names an allocation info and not a
 * block, so only a window that starts with an epoch knows which frees were of older blocks. For any other, kept is a
 * range. */
#include <string.h>

#include "analyze/load/tally.h"

static int64_t outlived_blocks(const struct tally *tally, size_t info)
{
	return info < tally->outlived.count ? tally->outlived.items[info] : 0;
}

/* Of the temporary blocks, only the first can be older than the window. */
static int64_t newcomers(const struct tally *tally, size_t info)
{
	int64_t temporary = packed_array_get(&tally->temporary_of_info, info);
	return tally->heap.accounts.items[info].allocations - MAX(temporary - 1, 0);
}

static struct older_group *find_group(struct tally *tally, size_t index, bool adds)
{
	enum { SIZE_BITS = 49 };
	struct older_blocks *older = &tally->older;
	if (!adds && !older->groups.count)
		return NULL;
	const struct allocation_info *info = &tally->records.infos.items[index];
	const char *thread = record_reader_string(&tally->records, info->thread);
	uint64_t thread_id = string_table_intern(&tally->profile->strings, thread, strlen(thread));
	uint64_t key = thread_id << SIZE_BITS | info->bytes;
	uint32_t row = tally->row_of_info.items[index], id = pair_map_get(&older->ids, key, row);
	if (!id && adds) {
		*ARRAY_APPEND(&older->groups) = (struct older_group){ 0 };
		pair_map_set(&older->ids, key, row, id = older->groups.count);
	}
	return id ? &older->groups.items[id - 1] : NULL;
}

void tally_follow_older_blocks(struct tally *tally)
{
	if (!tally_starts_late(tally) || (tally->has_window_start && !tally->goes_on))
		return;
	for (size_t info = 0; info < tally->heap.accounts.count; info++) {
		int64_t at_start = tally->has_window_start ? balances_live_at_start(&tally->heap, info) : 0;
		struct older_group *group = find_group(tally, info, at_start > 0);
		if (group) {
			group->blocks += at_start - outlived_blocks(tally, info);
			group->newcomers += newcomers(tally, info);
		}
	}
}

struct kept_blocks tally_kept_blocks(struct tally *tally, size_t info)
{
	const struct account *account = &tally->heap.accounts.items[info];
	if (!account->live || !tally_starts_late(tally))
		return (struct kept_blocks){ account->live, 0 };
	struct older_group own = { balances_live_at_start(&tally->heap, info) - outlived_blocks(tally, info),
				   newcomers(tally, info) };
	struct older_group *group = tally->has_window_start ? &own : find_group(tally, info, false);
	int64_t older = group ? MAX(MIN(group->blocks, account->live), 0) : 0, kept = account->live - older;
	if (!older)
		return (struct kept_blocks){ kept, 0 };
	group->blocks -= older;
	return (struct kept_blocks){ kept, tally->from_epoch ? 0 : MAX(MIN(older, group->newcomers - kept), 0) };
}
