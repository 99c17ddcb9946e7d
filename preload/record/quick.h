/* The usual allocation and the usual free, which the busiest hooks have inline. Their time is in proportion to their
 * instructions. So whatever is unusual leaves by a call that does all the rest and gives the block back: no value then
 * has to outlast a call, and a hook saves few registers. Most of those calls go to recorder.c.
 *
 * While the program waits for memory, the processor runs ahead until it is out of registers for results. Each load or
 * calculation here takes one, and so shortens that lead. A branch takes none, so tests are not combined. */
#pragma once

#include "preload/platform/hook.h"
#include "preload/platform/image.h"
#include "preload/record/call.h"
#include "preload/record/thread.h"

/* Claims the thread's first sender, if that is free and up to date. */
ALWAYS_INLINE bool quick_enter_own(struct sender *sender, const struct call_frame *frame)
{
	if (UNLIKELY(!sender_claim_own(sender, frame)))
		return false;
	if (LIKELY(sender->epoch == current_epoch))
		return true;
	sender_release(sender);
	return false;
}

/* The same for a thread that was looked up before the real call. A coroutine may have come back on another. */
ALWAYS_INLINE bool quick_enter(struct thread *thread, const struct call_frame *frame)
{
	return LIKELY(thread == thread_current) && quick_enter_own(&thread->sender, frame);
}

ALWAYS_INLINE uint64_t numbered_word(const struct cached_stack *stack, size_t size, unsigned call)
{
	return wire_numbered(call & (CALL_UNWRITTEN - 1), size, call >> 8, stack->number);
}

/* A pool's names of blocks have one more bit than addresses. */
ALWAYS_INLINE bool fits_in_head(const void *block)
{
	return !(machine_untagged((uintptr_t)block) >> 48);
}

/* Whether a record with a stack's number could say it all. */
ALWAYS_INLINE bool fits_with_number(const void *block, size_t size)
{
	return size <= WIRE_NUMBERED_MAX_BYTES && fits_in_head(block);
}

/* Whether the sender is plain, the block is not NULL, and fits_with_number() holds. */
ALWAYS_INLINE bool quick_can_allocate(const struct sender *sender, const void *block, size_t size)
{
	return LIKELY(size < sender->quick_bytes) && LIKELY(block) && LIKELY(fits_in_head(block));
}

/* Does all that recorder_note_allocation() must. It releases the thread's first sender if that `is_claimed`. */
void *quick_note_any_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
				const struct call_frame *frame, bool is_claimed);

/* These two go on where quick_note_allocation() leaves off, with the thread's first sender claimed. */
void *quick_allocate_after_wrong_guess(struct thread *thread, const void *block, size_t size, unsigned call,
				       const struct call_frame *frame);
void *quick_allocate_with_number(struct thread *thread, const void *block, uint64_t word);

ALWAYS_INLINE void *quick_finish_allocation(struct thread *thread, struct sender *sender, const void *block)
{
	thread->last_block = block;
	sender_release(sender);
	return (void *)block;
}

/* The same as recorder_note_allocation(), if no hook has recorded a block since recorder_wants_allocation(). */
ALWAYS_INLINE void *quick_note_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
					  const struct call_frame *frame)
{
	struct sender *sender = &thread->sender;
	uintptr_t return_address = frame->return_address; /* After the claim it would be loaded again. */
	if (UNLIKELY(!quick_enter(thread, frame)))
		return quick_note_any_allocation(thread, block, size, call, frame, false);
	if (UNLIKELY(!quick_can_allocate(sender, block, size)))
		return quick_note_any_allocation(thread, block, size, call, frame, true);
	const struct cached_stack *stack = stack_cache_guess(&sender->stacks, frame, return_address);
	if (UNLIKELY(!stack))
		return quick_allocate_after_wrong_guess(thread, block, size, call, frame);
	uint64_t word = numbered_word(stack, size, call);
	if (UNLIKELY(lane_needs_ticket(&sender->lane)) || UNLIKELY(!lane_has_room(&sender->lane, 2)))
		return quick_allocate_with_number(thread, block, word);
	lane_commit_pair(&sender->lane, sender->lane.cursor, wire_head(WIRE_NUMBERED, 1, (uintptr_t)block), word);
	return quick_finish_allocation(thread, sender, block);
}

/* The real free starts by reading the word before the block, which in a large heap is seldom in the cache. Asking for
 * it first lets the processor wait for it during the hook, and not after it. A prefetch never faults. */
ALWAYS_INLINE void quick_prefetch_for_free(const void *block)
{
	__builtin_prefetch((const void *)((uintptr_t)block - sizeof(size_t)));
}

ALWAYS_INLINE void track_release(struct thread *thread, struct sender *sender, const void *block, enum wire_op op)
{
	/* A hook that this flow has interrupted may be given the same address. */
	thread->last_block = (const void *)machine_zero_if_equal((uintptr_t)thread->last_block, (uintptr_t)block);
	if (op != WIRE_FREE)
		sender->resizing = block;
}

ALWAYS_INLINE bool quick_can_release(const struct sender *sender)
{
	return LIKELY(sender->loader->r_state != RT_DELETE) && LIKELY(lane_has_room(&sender->lane, 1));
}

/* Also releases the thread's first sender. `record` is from lane_begin(). */
ALWAYS_INLINE void quick_release(struct thread *thread, struct sender *sender, uint64_t *record, const void *block,
				 enum wire_op op)
{
	*record = wire_head(op, 0, (uintptr_t)block);
	lane_commit_quickly(&sender->lane, record + 1);
	track_release(thread, sender, block, op);
	sender_release(sender);
}

ALWAYS_INLINE bool quick_can_release_with_size(const struct sender *sender, const struct hook *hook)
{
	return LIKELY(sender->loader_with_sizes->r_state != RT_DELETE) && LIKELY(hook->usable_size) &&
	       LIKELY(lane_has_room(&sender->lane, 2));
}

/* The usual free after an attach. It too releases the thread's first sender. */
ALWAYS_INLINE void quick_release_with_size(struct thread *thread, struct sender *sender, const struct hook *hook,
					   const void *block, enum wire_op op)
{
	uint64_t size = hook->usable_size((void *)block);
	lane_commit_pair(&sender->lane, lane_begin(&sender->lane), wire_head(op, 1, (uintptr_t)block), size);
	track_release(thread, sender, block, op);
	sender_release(sender);
}

/* Does all that recorder_note_release() must. It releases the thread's first sender if that `is_claimed`. */
void quick_note_any_release(struct thread *thread, const struct hook *hook, const void *block, enum wire_op op,
			    const struct call_frame *frame, bool is_claimed);

/* The same as recorder_note_release(). */
ALWAYS_INLINE void quick_note_release(struct thread *thread, const struct hook *hook, const void *block,
				      enum wire_op op, const struct call_frame *frame)
{
	struct sender *sender = &thread->sender;
	bool entered = quick_enter(thread, frame);
	if (LIKELY(entered && quick_can_release(sender)))
		quick_release(thread, sender, lane_begin(&sender->lane), block, op);
	else if (LIKELY(entered && quick_can_release_with_size(sender, hook)))
		quick_release_with_size(thread, sender, hook, block, op);
	else
		quick_note_any_release(thread, hook, block, op, frame, entered);
}
