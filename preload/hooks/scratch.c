#include "preload/hooks/scratch.h"

#include <sys/mman.h>

#include "preload/platform/lock.h"
#include "preload/platform/storage.h"
#include "preload/platform/system.h"

struct scratch_mapping {
	size_t bytes;
	struct loan *loan;
};

/* A child of vfork leaves its mapping in its parent when it runs a program. The next taker clears it away.
 * In another pid namespace only a child of the same thread does, so each thread may keep one loan. */
static struct loan {
	_Atomic long pid;
	_Atomic uintptr_t starter;
	struct scratch_mapping *_Atomic mapping;
} loans[1024];

static void end_loan(struct loan *loan)
{
	struct scratch_mapping *mapping = atomic_exchange(&loan->mapping, NULL);
	if (!mapping)
		return;
	system_release(mapping, mapping->bytes);
	loan->pid = 0;
}

/* The pids of strangers are compared only if one thread has started both. 0 for any other caller. */
static uintptr_t find_starter(uint32_t caller)
{
	return lock_caller_is_stranger(caller) && storage_is_usable() ? machine_thread_pointer() : 0;
}

static struct loan *begin_loan(struct scratch_mapping *mapping)
{
	enum { BEING_ENDED = -1 };
	long own = lock_caller();
	uintptr_t starter = find_starter(own);
	struct loan *found = NULL;
	for (struct loan *loan = loans; loan < loans + ARRAY_LENGTH(loans); loan++) {
		long pid = loan->pid, none = 0;
		if (pid > 0 && loan->mapping && loan->starter == starter && lock_caller_is_gone(pid, own) &&
		    atomic_compare_exchange_strong(&loan->pid, &pid, BEING_ENDED))
			end_loan(loan);
		if (!found && atomic_compare_exchange_strong(&loan->pid, &none, own)) {
			loan->starter = starter;
			(found = loan)->mapping = mapping;
		}
	}
	return found;
}

void *scratch_take(struct scratch *scratch, size_t bytes)
{
	if (bytes <= sizeof scratch->small)
		return scratch->small;
	bytes += sizeof *scratch->mapping;
	long start = SYSCALL(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (start < 0)
		return NULL;
	scratch->mapping = (struct scratch_mapping *)start;
	scratch->mapping->bytes = bytes;
	scratch->mapping->loan = begin_loan(scratch->mapping);
	return scratch->mapping + 1;
}

void scratch_release(struct scratch *scratch)
{
	if (scratch->mapping && scratch->mapping->loan)
		end_loan(scratch->mapping->loan);
	else if (scratch->mapping)
		system_release(scratch->mapping, scratch->mapping->bytes);
}
