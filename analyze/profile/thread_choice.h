/* Decides which thread names get accounts of their own in the slices, whose memory would otherwise grow with the
 * product of names and stacks.
 *
 * Names are taken as they come, until there are many accounts. A name is either taken or refused for good, in all files
 * and on both sides of a diff, so the figures of one that was taken are whole. */
#pragma once

#include "analyze/profile/profile.h"

enum { PAGE_THREAD_LIMIT = 1000 };

/* Stands for all refused names. It is told by its address, since a thread may have any name. */
extern const char other_threads[];

/* Empty when zeroed. */
struct thread_choice {
	struct string_table names;
	size_t account_count; /* For the loader to raise. */
	bool is_closed;
};

void thread_choice_deinit(struct thread_choice *choice);

/* Whether the name has accounts of its own. It is taken if there is room. */
bool thread_choice_offer(struct thread_choice *choice, const char *name);

bool thread_choice_has(const struct thread_choice *choice, const char *name);

/* All the profile's threads if they are within the limit, or else those that allocate, the largest first. */
struct ranking thread_choice_candidates(const struct profile *profile, size_t limit);

/* If a name that belongs on the page was refused, this chooses just those that belong, and returns true. The profile
 * must then be loaded again. */
bool thread_choice_revise(struct thread_choice *choice, const struct profile *profile);
