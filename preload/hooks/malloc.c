/* The C library's allocator. */
#include "preload/hooks/allocation.h"

// clang-format off
ALIGNED_ENTRIES(EXPORTED_HOOK, HOOK_MALLOC, )
MEMALIGN_LIKE(EXPORTED_HOOK, HOOK_MALLOC, aligned_alloc)
FREE_LIKE(HOOK, HOOK_MALLOC, free_sized)
FREE_LIKE(HOOK, HOOK_MALLOC, free_aligned_sized)

/* The busiest entries leave what needs a frame to functions of their own, and so set up none for a call that is not
 * sampled, nor for the usual free. */
static void *record_malloc(size_t size, struct thread *thread);
static void *record_any_malloc(size_t size);
static void *record_calloc(size_t count, size_t item_bytes);
static void *record_realloc(void *old, size_t size);
WITH_RETURN_FRAME void record_free(void *block, struct thread *thread);
static void record_any_free(void *block);
// clang-format on

EXPORTED_HOOK(HOOK_MALLOC, void *, malloc, size_t size)
{
	struct thread *thread = recorder_ready_thread();
	if (UNLIKELY(!thread))
		return record_any_malloc(size);
	return recorder_wants_allocation(thread, size) ? record_malloc(size, thread) : REAL(malloc)(size);
}

EXPORTED_HOOK(HOOK_MALLOC, void *, calloc, size_t count, size_t item_bytes)
{
	struct thread *thread = recorder_ready_thread();
	if (LIKELY(thread) && LIKELY(recorder_skips_allocation(thread, array_bytes(count, item_bytes))))
		return REAL(calloc)(count, item_bytes);
	return record_calloc(count, item_bytes);
}

EXPORTED_HOOK(HOOK_MALLOC, void *, realloc, void *old, size_t size)
{
	struct thread *thread = recorder_ready_thread();
	if (LIKELY(thread) && LIKELY(recorder_rules_out_free(old)) && LIKELY(!thread->entered) &&
	    LIKELY(recorder_skips_allocation(thread, size)))
		return REAL(realloc)(old, size);
	return record_realloc(old, size);
}

EXPORTED_HOOK(HOOK_MALLOC, void, free, void *block)
{
	if (LIKELY(recorder_rules_out_free(block))) {
		/* Otherwise the compiler gets to the real function by way of a jump to the end of this one. */
		__asm__ volatile("");
		return REAL(free)(block);
	}
	quick_prefetch_for_free(block);
	struct thread *thread = thread_current;
	if (UNLIKELY(!thread) || UNLIKELY(thread->entered))
		return record_any_free(block);
	if (UNLIKELY(!block))
		return REAL(free)(block);
	record_free(block, thread);
}

static NOINLINE void *record_malloc(size_t size, struct thread *thread)
{
	/* Were this call an argument, the frame's address would take one more register that must be saved. */
	void *block = REAL(malloc)(size);
	block = note_inline(thread, block, size, WIRE_MALLOC | CALL_UNWRITTEN, CALL_FRAME);
	KEEP_FRAME();
	return block;
}

static NOINLINE void *record_any_malloc(size_t size)
{
	ALLOCATE(WIRE_MALLOC | CALL_UNWRITTEN, 0, size, REAL(malloc)(size));
}

static NOINLINE void *record_calloc(size_t count, size_t item_bytes)
{
	ALLOCATE(WIRE_CALLOC, 0, array_bytes(count, item_bytes), REAL(calloc)(count, item_bytes));
}

static NOINLINE void *record_realloc(void *old, size_t size)
{
	REALLOCATE(realloc, old, size, size == 0, REAL(realloc)(old, size));
}

/* These two go on with the thread's first sender claimed. */
static NOINLINE void record_free_with_ticket(void *block, struct thread *thread)
{
	quick_release(thread, &thread->sender, lane_begin(&thread->sender.lane), block, WIRE_FREE);
	REAL(free)(block);
}

static NOINLINE void record_unusual_free(void *block, struct thread *thread)
{
	quick_note_any_release(thread, &entry_free, block, WIRE_FREE, CALL_FRAME, true);
	REAL(free)(block);
}

WITH_RETURN_FRAME void record_free(void *block, struct thread *thread)
{
	struct sender *sender = &thread->sender;
	const struct call_frame *frame = RETURN_FRAME;
	if (UNLIKELY(!quick_enter_own(sender, frame)))
		return record_any_free(block);
	if (UNLIKELY(!quick_can_release(sender)))
		return record_unusual_free(block, thread);
	if (UNLIKELY(lane_needs_ticket(&sender->lane)))
		return record_free_with_ticket(block, thread);
	quick_release(thread, sender, sender->lane.cursor, block, WIRE_FREE);
	REAL(free)(block);
}

static NOINLINE void record_any_free(void *block)
{
	RELEASE(free, block, REAL(free)(block));
}
