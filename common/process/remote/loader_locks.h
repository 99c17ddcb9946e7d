/* Tells which threads hold the locks of the target's dynamic loader. Nothing is stopped, so the answer may be out of
 * date. */
#pragma once

#include "common/process/remote/target.h"

enum { MAX_LOADER_LOCKS = 8 };

struct loader_locks {
	pid_t owners[MAX_LOADER_LOCKS]; /* Of those that are held, as the target's pid namespace numbers them. */
	size_t held_count;
	struct remote_symbol area;
};

void loader_locks_read(struct loader_locks *locks, const struct target *target);
bool loader_locks_held_by(const struct loader_locks *locks, pid_t inner_tid);
bool loader_locks_contain(const struct loader_locks *locks, uint64_t address);
