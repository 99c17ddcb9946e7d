/* The C library's allocator. */
#include "preload/hooks/allocation.h"

// clang-format off
COMMON_ENTRIES(EXPORTED_HOOK, HOOK_MALLOC, )
MEMALIGN_LIKE(EXPORTED_HOOK, HOOK_MALLOC, aligned_alloc)
FREE_LIKE(HOOK, HOOK_MALLOC, free_sized)
FREE_LIKE(HOOK, HOOK_MALLOC, free_aligned_sized)

/* The two busiest entries record in functions of their own, so that a call that is not sampled sets up no frame. */
static void *record_malloc(size_t size, struct thread *thread);
static void *record_any_malloc(size_t size);
static void record_free(void *block);
static void record_any_free(void *block);
// clang-format on

EXPORTED_HOOK(HOOK_MALLOC, void *, malloc, size_t size)
{
	struct thread *thread = recorder_ready_thread();
	if (UNLIKELY(!thread))
		return record_any_malloc(size);
	return recorder_wants_allocation(thread, size) ? record_malloc(size, thread) : REAL(malloc)(size);
}

EXPORTED_HOOK(HOOK_MALLOC, void, free, void *block)
{
	if (recorder_rules_out_free(block))
		REAL(free)(block);
	else
		record_free(block);
}

static NOINLINE void *record_malloc(size_t size, struct thread *thread)
{
	void *block = note_inline(thread, REAL(malloc)(size), size, WIRE_MALLOC | CALL_UNWRITTEN, CALL_FRAME);
	KEEP_FRAME();
	return block;
}

static NOINLINE void *record_any_malloc(size_t size)
{
	ALLOCATE(WIRE_MALLOC | CALL_UNWRITTEN, 0, size, REAL(malloc)(size));
}

static NOINLINE void record_free(void *block)
{
	if (LIKELY(quick_try_free(&block, RETURN_FRAME)))
		REAL(free)(block);
	else
		record_any_free(block);
}

static NOINLINE void record_any_free(void *block)
{
	RELEASE(free, block, REAL(free)(block));
}
