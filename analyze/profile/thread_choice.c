#include "analyze/profile/thread_choice.h"

#include <stdlib.h>
#include <string.h>

/* About 200 bytes each. */
enum { ACCOUNT_LIMIT = 200000 };

const char other_threads[] = "[other threads]";

void thread_choice_deinit(struct thread_choice *choice)
{
	string_table_deinit(&choice->names);
	*choice = (struct thread_choice){ 0 };
}

bool thread_choice_has(const struct thread_choice *choice, const char *name)
{
	return !choice->is_closed || string_table_find(&choice->names, name, strlen(name));
}

bool thread_choice_offer(struct thread_choice *choice, const char *name)
{
	choice->is_closed |= choice->names.strings.count >= PAGE_THREAD_LIMIT && choice->account_count >= ACCOUNT_LIMIT;
	if (!choice->is_closed)
		string_table_intern(&choice->names, name, strlen(name));
	return thread_choice_has(choice, name);
}

struct ranking thread_choice_candidates(const struct profile *profile, size_t limit)
{
	if (profile->threads.count > limit)
		return profile_rank_threads(profile, COST_ALLOCATED_BYTES);
	struct ranking all = { must_calloc(profile->threads.count, sizeof *all.items), profile->threads.count };
	for (size_t i = 0; i < all.count; i++)
		all.items[i] = i;
	return all;
}

bool thread_choice_revise(struct thread_choice *choice, const struct profile *profile)
{
	if (!choice->is_closed)
		return false;
	struct ranking ranking = thread_choice_candidates(profile, PAGE_THREAD_LIMIT);
	struct thread_choice best = { .is_closed = true };
	bool lacks_one = false;
	for (size_t i = 0; i < MIN(ranking.count, (size_t)PAGE_THREAD_LIMIT); i++) {
		const char *name = profile->threads.items[ranking.items[i]].name;
		lacks_one |= !thread_choice_has(choice, name);
		string_table_intern(&best.names, name, strlen(name));
	}
	free(ranking.items);
	if (!lacks_one) {
		thread_choice_deinit(&best);
		return false;
	}
	thread_choice_deinit(choice);
	*choice = best;
	return true;
}
