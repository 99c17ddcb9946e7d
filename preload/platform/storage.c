#include "preload/platform/storage.h"

#include <errno.h>

#include "preload/platform/sandbox.h"
#include "preload/platform/system.h"

#define MARK UINT64_C(0x6b63617274706165)

/* The loader gives this value to every thread, and nobody gives it to a bare task. */
static _Thread_local uint64_t mark = MARK;

static _Atomic bool has_thread_register;

void storage_prepare(void)
{
	/* The loader calls the resolvers of indirect functions before it fills the first thread's storage. */
	*(volatile uint64_t *)&mark = MARK;
	int earlier_errno = errno;
	has_thread_register = getauxval(AT_HWCAP2) & MACHINE_THREAD_REGISTER_CAPABILITY;
	errno = earlier_errno;
}

/* Where a filter of the program's keeps the kernel from telling, the recording has ended and nothing is lost. */
static bool is_readable(uintptr_t address)
{
	enum system_access access = system_probe(address);
	return access == SYSTEM_READABLE || (access == SYSTEM_UNKNOWN && sandbox_allows_recording());
}

/* Apart, so that the compiler cannot work out the address before that is known to be safe. */
static NOINLINE bool has_mark(bool was_readable)
{
	const volatile uint64_t *place = &mark;
	return (was_readable || is_readable((uintptr_t)place)) && *place == MARK;
}

bool storage_is_usable(void)
{
	enum { BLOCK_ALIGNMENT = 8, LAST_WORD = 1 };
	static _Atomic uintptr_t seen[256];
	uintptr_t pointer = has_thread_register ? machine_thread_register() : machine_thread_pointer();
	const uintptr_t *block = (const uintptr_t *)pointer;
	_Atomic uintptr_t *slot = &seen[pointer * 0x9e3779b97f4a7c15 >> 56];
	if (!pointer || pointer % BLOCK_ALIGNMENT)
		return false;
	/* The thread may have ended, and its memory be in other use. */
	if (atomic_load_explicit(slot, memory_order_relaxed) == pointer)
		return libc_storage_table(block) && has_mark(true);
	if (!is_readable(pointer) || !is_readable((uintptr_t)&block[LAST_WORD]) ||
	    !is_readable(libc_storage_table(block)) || !has_mark(false))
		return false;
	atomic_store_explicit(slot, pointer, memory_order_relaxed);
	return true;
}
