#include "common/process/remote/loader_locks.h"

#include <string.h>

#include "common/base/macros.h"
#include "common/process/platform/platform.h"

enum { MAX_AREA_BYTES = 16384 };

/* The layout of the loader's state changes between versions, but a held recursive mutex in it is unmistakable. */
void loader_locks_read(struct loader_locks *locks, const struct target *target)
{
	*locks = (struct loader_locks){ .area = module_symbol(&target->modules, target->modules.loader,
							      LOADER_STATE_SYMBOL) };
	uint8_t bytes[MAX_AREA_BYTES];
	size_t length = MIN(locks->area.size, sizeof bytes);
	if (!target_read(target, locks->area.address, bytes, length))
		return;
	pthread_mutex_t mutex;
	for (size_t offset = 0; offset + sizeof mutex <= length; offset += _Alignof(pthread_mutex_t)) {
		memcpy(&mutex, bytes + offset, sizeof mutex);
		pid_t owner = libc_recursive_mutex_owner(&mutex);
		if (owner && locks->held_count < MAX_LOADER_LOCKS)
			locks->owners[locks->held_count++] = owner;
	}
}

bool loader_locks_held_by(const struct loader_locks *locks, pid_t inner_tid)
{
	for (size_t i = 0; i < locks->held_count; i++)
		if (locks->owners[i] == inner_tid)
			return true;
	return false;
}

bool loader_locks_contain(const struct loader_locks *locks, uint64_t address)
{
	return address - locks->area.address < locks->area.size;
}
