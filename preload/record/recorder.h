/* What hooks call to record an event. Nothing here touches errno, and the functions that note an event hold nothing
 * once they return, so the real function may throw, jump, fork or call other hooks. */
#pragma once

#include "preload/platform/hook.h"
#include "preload/platform/system.h"
#include "preload/record/call.h"
#include "preload/record/recording.h"
#include "preload/record/sampler.h"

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

/* Whether an allocation of this size is to be left out, which uses up its share of the gap between two samples.
 * Otherwise nothing changes. A size counts one byte more, so that 0 has a chance. */
ALWAYS_INLINE bool recorder_skips_allocation(struct thread *thread, size_t size)
{
	uint64_t skip_bytes = thread->skip_bytes;
	if (UNLIKELY(size >= skip_bytes))
		return false;
	/* Another flow may have ended a pause since the load, and a store would bring it back. */
	if (LIKELY(skip_bytes != THREAD_SKIPS_ALL))
		thread->skip_bytes = skip_bytes - size - 1;
	return true;
}

/* The opposite, for a hook that goes on to record the allocation. */
ALWAYS_INLINE bool recorder_wants_allocation(struct thread *thread, size_t size)
{
	if (LIKELY(recorder_skips_allocation(thread, size)))
		return false;
	thread->last_block = NULL;
	return true;
}

/* A freed sample stays in the filter until the collector next looks, and the allocator hands its address out again at
 * once. So a thread notes the frees that it has sent: such an address is no sample until another has been taken. */
ALWAYS_INLINE uint64_t *find_sent_free(struct thread *thread, const void *block)
{
	return &thread->sent_frees[(uintptr_t)block / 16 % ARRAY_LENGTH(thread->sent_frees)];
}

ALWAYS_INLINE uint64_t stamped(const void *block)
{
	return (uintptr_t)block + atomic_load_explicit(&sampler_stamp, memory_order_relaxed);
}

/* Whether the block is sure not to be a sample. This needs no thread, and is false until the real functions are known.
 */
ALWAYS_INLINE bool recorder_rules_out_free(const void *block)
{
	/* A jump would be a large part of a free that is not sampled, and is a small part of one that is recorded. */
	if (UNLIKELY(!atomic_load_explicit(&recording_samples, memory_order_acquire)))
		return false;
	uint8_t count =
		atomic_load_explicit(&connection_filter[wire_filter_slot((uintptr_t)block)], memory_order_relaxed);
	if (LIKELY(!count))
		return true;
	struct thread *thread = thread_current;
	return thread && *find_sent_free(thread, block) == stamped(block);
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
	uint64_t stamped_old;  /* What stamped() gave for that before the real call. */
	bool wanted;
};

/* After the real call of a realloc. `released` tells whether the old block is gone. */
void recorder_note_resize(const struct resize *resize, const void *block, size_t size, bool released,
			  const struct call_frame *frame);

/* Any record without a stack. */
void recorder_note(enum wire_op op, uint64_t value, const void *payload, size_t payload_bytes);
void recorder_note_text(enum wire_text purpose, const char *text);

/* For several steps in one stay. Gives a claimed sender for sender_release(), or NULL if there is nothing to do.
 * `frame` must last until then. Only this and the two above are safe in a bare task, which gets NULL. */
struct sender *recorder_enter(const struct call_frame *frame);

/* The same for a hook that has the answer of storage_is_usable() already. */
struct sender *recorder_enter_as(bool is_thread, const struct call_frame *frame);

/* Within a stay: any record with a stack, never sampled. */
void recorder_send_with_stack(struct sender *sender, unsigned call, const void *block, size_t size,
			      const struct call_frame *frame);
