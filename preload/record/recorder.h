/* What hooks call to record an event. Nothing here touches errno, and the functions that note an event hold nothing
 * once they return, so the real function may throw, jump, fork or call other hooks. */
#pragma once

#include "preload/platform/hook.h"
#include "preload/platform/system.h"
#include "preload/record/recording.h"

/* The calling thread if it is up to date, or else NULL. */
ALWAYS_INLINE struct thread *recorder_ready_thread(void)
{
	struct thread *thread = thread_current;
	if (UNLIKELY(!thread) || UNLIKELY(thread->epoch != atomic_load_explicit(&current_epoch, memory_order_relaxed)))
		return NULL;
	return thread;
}

/* The calling thread, or NULL when nothing is being recorded. The real functions are known afterwards. */
ALWAYS_INLINE struct thread *recorder_thread(void)
{
	return recorder_ready_thread() ?: recording_synchronise();
}

/* Whether an allocation of this size is to be recorded. A size counts one byte more, so that 0 has a chance. */
ALWAYS_INLINE bool recorder_wants_allocation(struct thread *thread, size_t size)
{
	if (LIKELY(size < thread->skip_bytes)) {
		thread->skip_bytes -= size + 1;
		return false;
	}
	thread->last_block = NULL;
	return true;
}

/* Changes in all of its bits with each sample that any thread takes. */
extern _Atomic uint64_t recorder_sample_stamp __attribute__((visibility("hidden")));

/* A freed sample stays in the filter until the collector next looks, and the allocator hands its address out again at
 * once. So a thread notes the frees that it has sent: such an address is no sample until another has been taken. */
ALWAYS_INLINE uint64_t *find_sent_free(struct thread *thread, const void *block)
{
	return &thread->sent_frees[(uintptr_t)block / 16 % ARRAY_LENGTH(thread->sent_frees)];
}

ALWAYS_INLINE uint64_t stamped(const void *block)
{
	return (uintptr_t)block + atomic_load_explicit(&recorder_sample_stamp, memory_order_relaxed);
}

/* Whether the block is sure not to be a sample. This needs no thread, and is false until the real functions are known.
 */
ALWAYS_INLINE bool recorder_rules_out_free(const void *block)
{
	if (!atomic_load_explicit(&recording_samples, memory_order_acquire))
		return false;
	uint8_t count =
		atomic_load_explicit(&connection_filter[wire_filter_slot((uintptr_t)block)], memory_order_relaxed);
	if (LIKELY(!count))
		return true;
	/* The highest count also stands for blocks that are watched for other reasons. */
	struct thread *thread = thread_current;
	return count != UINT8_MAX && thread && *find_sent_free(thread, block) == stamped(block);
}

/* Added to an operation whose block has no defined contents. */
enum { CALL_UNWRITTEN = 0x80 };

/* An operation, with the alignment that the call asked for. */
ALWAYS_INLINE unsigned recorder_call(unsigned op, size_t alignment)
{
	return op | (alignment > 1 ? 64 - __builtin_clzll(alignment - 1) : 0) % 64 << 8;
}

/* After the real call, so that a free of the same address on another thread is ordered first. `block` may be NULL. */
void recorder_note_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
			      const struct call_frame *frame);

/* Before the real call, since another thread may reuse the address at once. `op` is WIRE_FREE or WIRE_RELEASE_BEGIN. */
void recorder_note_release(struct thread *thread, const struct hook *hook, const void *block, enum wire_op op,
			   const struct call_frame *frame);

struct resize {
	struct thread *thread;
	const void *releasing; /* The old block, if its release has been announced. */
	bool wanted;
};

/* After the real call of a realloc. `released` tells whether the old block is gone. */
void recorder_note_resize(const struct resize *resize, const void *block, size_t size, bool released,
			  const struct call_frame *frame);

/* Any record without a stack. */
void recorder_note(enum wire_op op, uint64_t value, const void *payload, size_t payload_bytes);
void recorder_note_text(enum wire_text purpose, const char *text);

/* For several steps in one stay. Gives a claimed sender for sender_release(), or NULL if there is nothing to do.
 * `frame` must last until then. */
struct sender *recorder_enter(const struct call_frame *frame);

/* Within a stay: any record with a stack, never sampled. */
void recorder_send_with_stack(struct sender *sender, unsigned call, const void *block, size_t size,
			      const struct call_frame *frame);

/* The rest is the usual cases, which malloc and free have inline. No other hook needs it. */

/* Claims the thread's first sender, if that is free and up to date. */
ALWAYS_INLINE bool quick_enter(struct thread *thread, const struct call_frame *frame)
{
	struct sender *sender = &thread->sender;
	/* A coroutine may have come back from the real function on another thread. */
	if (UNLIKELY(thread != thread_current || !sender_claim_own(sender, frame)))
		return false;
	if (LIKELY(sender->epoch == current_epoch))
		return true;
	sender_release(sender);
	return false;
}

ALWAYS_INLINE uint64_t numbered_word(const struct cached_stack *stack, size_t size, unsigned call)
{
	return wire_numbered(call & (CALL_UNWRITTEN - 1), size, call >> 8, stack->number);
}

ALWAYS_INLINE void send_number_quickly(struct sender *sender, const void *block, uint64_t word)
{
	uint64_t *record = lane_begin(&sender->lane);
	record[0] = wire_head(WIRE_NUMBERED, 1, (uintptr_t)block);
	record[1] = word;
	lane_commit_quickly(&sender->lane, record + 2);
}

/* Whether a record with a stack's number could say it all. Those of pools have one more bit than addresses. */
ALWAYS_INLINE bool fits_with_number(const void *block, size_t size)
{
	return (size | machine_untagged((uintptr_t)block) >> 9) <= WIRE_NUMBERED_MAX_BYTES;
}

/* Walks the stack, and sends the allocation with it. */
void recorder_send_frames(struct sender *sender, const void *block, size_t size, unsigned call,
			  const struct call_frame *frame);

/* Does all that recorder_note_allocation() must, and releases `claimed` if that is not NULL. */
void recorder_note_any_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
				  const struct call_frame *frame, struct sender *claimed);

ALWAYS_INLINE bool quick_can_allocate(const struct sender *sender, const void *block, size_t size)
{
	return sender->is_plain && !stack_cache_is_empty(&sender->stacks) && fits_with_number(block, size) &&
	       lane_has_room(&sender->lane, 2);
}

ALWAYS_INLINE void quick_allocate(struct sender *sender, const void *block, size_t size, unsigned call,
				  const struct call_frame *frame)
{
	const struct cached_stack *stack = stack_cache_find(&sender->stacks, frame);
	if (LIKELY(stack))
		send_number_quickly(sender, block, numbered_word(stack, size, call));
	else
		recorder_send_frames(sender, block, size, call, frame);
}

/* The same as recorder_note_allocation(). */
ALWAYS_INLINE void quick_note_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
					 const struct call_frame *frame)
{
	struct sender *sender = &thread->sender;
	if (UNLIKELY(!block || block == thread->last_block || !quick_enter(thread, frame))) {
		recorder_note_any_allocation(thread, block, size, call, frame, NULL);
	} else if (UNLIKELY(!quick_can_allocate(sender, block, size))) {
		recorder_note_any_allocation(thread, block, size, call, frame, sender);
	} else {
		quick_allocate(sender, block, size, call, frame);
		thread->last_block = block;
		sender_release(sender);
	}
}

ALWAYS_INLINE void track_release(struct thread *thread, struct sender *sender, const void *block, enum wire_op op)
{
	/* A hook that this flow has interrupted may be given the same address. */
	thread->last_block =
		(const void *)machine_select(block != thread->last_block, (uintptr_t)thread->last_block, 0);
	if (op != WIRE_FREE)
		sender->resizing = block;
}

ALWAYS_INLINE bool quick_can_release(const struct sender *sender)
{
	return image_loader->r_state != RT_DELETE && !sender->watches_frees && lane_has_room(&sender->lane, 1);
}

/* Also releases the thread's first sender. */
ALWAYS_INLINE void quick_release(struct thread *thread, const void *block, enum wire_op op)
{
	struct sender *sender = &thread->sender;
	track_release(thread, sender, block, op);
	uint64_t *record = lane_begin(&sender->lane);
	*record = wire_head(op, 0, (uintptr_t)block);
	lane_commit_quickly(&sender->lane, record + 1);
	sender_release(sender);
}

/* Records a free without calling anything, or else does nothing and returns false. */
ALWAYS_INLINE bool quick_try_free(const void *block, const struct call_frame *frame)
{
	struct thread *thread = thread_current;
	if (UNLIKELY(!thread || thread->entered || thread->sender.watches_frees || !quick_enter(thread, frame)))
		return false;
	if (UNLIKELY(!quick_can_release(&thread->sender))) {
		sender_release(&thread->sender);
		return false;
	}
	quick_release(thread, block, WIRE_FREE);
	return true;
}
