/* The C library's allocator. */
#include "preload/hooks/allocation.h"

// clang-format off
COMMON_ENTRIES(EXPORTED_HOOK, HOOK_MALLOC, )
MEMALIGN_LIKE(EXPORTED_HOOK, HOOK_MALLOC, aligned_alloc)
FREE_LIKE(HOOK, HOOK_MALLOC, free_sized)
FREE_LIKE(HOOK, HOOK_MALLOC, free_aligned_sized)

/* The two busiest entries record in functions of their own, so that a call that is not sampled sets up no frame. */
static void *record_malloc(size_t size, struct thread *ready);
static void record_free(void *block);
// clang-format on

EXPORTED_HOOK(HOOK_MALLOC, void *, malloc, size_t size)
{
	struct thread *thread = recorder_ready_thread();
	if (thread && !recorder_wants_allocation(thread, size))
		return REAL(malloc)(size);
	return record_malloc(size, thread);
}

EXPORTED_HOOK(HOOK_MALLOC, void, free, void *block)
{
	if (recorder_rules_out_free(block))
		REAL(free)(block);
	else
		record_free(block);
}

static NOINLINE void *record_malloc(size_t size, struct thread *ready)
{
	ALLOCATE_ON(ready ?: recording_synchronise(), WIRE_MALLOC | CALL_UNWRITTEN, 0, size, REAL(malloc)(size));
}

static NOINLINE void record_free(void *block)
{
	RELEASE(free, block, REAL(free)(block));
}
