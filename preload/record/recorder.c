#include "preload/record/recorder.h"

#include <string.h>

#include "preload/platform/storage.h"
#include "preload/record/modules.h"
#include "preload/record/quick.h"
#include "preload/record/sampler.h"
#include "preload/unwind/libunwind.h"

static struct sender *claim_any(struct thread *thread, bool is_guest, const struct call_frame *frame)
{
	/* Now and then, look whether the first sender can be had back. */
	enum { USES_BETWEEN_LOOKS = 256 };
	if (!is_guest && sender_claim(&thread->sender, frame))
		return &thread->sender;
	if (++thread->spare_uses % USES_BETWEEN_LOOKS)
		for (struct sender *spare = thread->sender.spare; spare; spare = spare->spare)
			if (sender_claim(spare, frame))
				return spare;
	return recording_claim_spare(thread, is_guest, frame);
}

/* A guest is a task that runs with a thread's thread-local storage, and must leave its first sender alone. */
static NOINLINE struct sender *enter_slowly(bool may_be_guest, const struct call_frame *frame)
{
	for (struct thread *thread; (thread = recorder_thread());) {
		/* A sandbox that refuses to tell may well refuse the memory for a spare sender too. */
		long id = may_be_guest ? SYSCALL(SYS_gettid) : 0;
		bool is_guest = id > 0 && id != thread->id;
		struct sender *sender = claim_any(thread, is_guest, frame);
		if (!sender || sender->epoch == current_epoch || recording_synchronise_sender(sender))
			return sender;
		sender_release(sender);
		thread->epoch = 0;
	}
	return NULL;
}

/* A guest that was started without libc's clone() has gone unseen. It cannot call the allocator beside its host, since
 * that has thread-local caches itself, but it can map memory. */
struct sender *recorder_enter_as(bool is_thread, const struct call_frame *frame)
{
	if (LIKELY(is_thread))
		return enter_slowly(!sender_claims_are_slow, frame);
	recording_note_bare_task();
	return NULL;
}

struct sender *recorder_enter(const struct call_frame *frame)
{
	return recorder_enter_as(storage_is_usable(), frame);
}

ALWAYS_INLINE struct sender *enter(struct thread *thread, const struct call_frame *frame)
{
	return LIKELY(quick_enter(thread, frame)) ? &thread->sender : enter_slowly(false, frame);
}

ALWAYS_INLINE bool capture_stack(struct sender *sender, const struct call_frame *frame)
{
	return walk_stack(&sender->walk, frame) &&
	       (LIKELY(!sender->uses_libunwind) || libunwind_correct(&sender->walk, frame));
}

static NOINLINE bool walk_past_obstacles(struct sender *sender, const struct call_frame *frame)
{
	/* The module may be an interpreter. */
	while (modules_clear_obstacle(sender) && (!sender->scripts->active || scripts_prepare(sender)))
		if (capture_stack(sender, frame))
			return true;
	return false;
}

static NOINLINE void note_too_large(struct sender *sender)
{
	sender_send_text(sender, WIRE_TEXT_MISSING,
			 "blocks of 128 TiB or more, or at addresses of more than 48 bits, are not recorded");
}

/* Walks the stack, and sends the allocation with it. */
static NOINLINE void send_frames(struct sender *sender, const void *block, size_t size, unsigned call,
				 const struct call_frame *frame)
{
	struct walk *walk = &sender->walk;
	enum wire_op op = call & (CALL_UNWRITTEN - 1);
	if (UNLIKELY(!capture_stack(sender, frame)) && !walk_past_obstacles(sender, frame))
		return;
	if (UNLIKELY(sender->script))
		scripts_send_walked_stack(sender, op, frame);
	size_t count = walk->fresh_count;
	bool has_room = lane_has_room(&sender->lane, 3 + count);
	uint64_t *record = LIKELY(has_room) ? lane_begin(&sender->lane) : sender_begin(sender, 3 + count);
	if (UNLIKELY(!record))
		return;
	*record++ = wire_head(op, 1 + count, (uintptr_t)block);
	*record++ = wire_allocation(size, call >> 8, walk->kept_count);
	for (size_t i = 0; i < count; i++)
		*record++ = walk->fresh[i].address;
	const struct cached_stack *stack = NULL;
	if (op <= WIRE_REALLOC && stack_cache_wants_walk(&sender->stacks) && !sender->uses_libunwind)
		stack = sender->script ? scripts_cache_walked_stack(sender) : stack_cache_add(&sender->stacks, walk, 0);
	if (stack)
		*record++ = wire_head(WIRE_NUMBER_STACK, 0, stack->number);
	if (LIKELY(has_room))
		lane_commit_quickly(&sender->lane, record);
	else
		lane_commit(&sender->lane, record);
}

ALWAYS_INLINE const struct cached_stack *search_stack(struct sender *sender, const struct call_frame *frame)
{
	return stack_cache_is_empty(&sender->stacks) ? NULL : stack_cache_search(&sender->stacks, frame);
}

ALWAYS_INLINE const struct cached_stack *find_stack(struct sender *sender, const struct call_frame *frame)
{
	return stack_cache_guess(&sender->stacks, frame, frame->return_address) ?: search_stack(sender, frame);
}

/* After quick_can_allocate(). `stack` is NULL if it is not known. */
ALWAYS_INLINE void send_plainly(struct sender *sender, const struct cached_stack *stack, const void *block, size_t size,
				unsigned call, const struct call_frame *frame)
{
	if (LIKELY(stack))
		sender_send_pair(sender, WIRE_NUMBERED, (uintptr_t)block, numbered_word(stack, size, call));
	else
		send_frames(sender, block, size, call, frame);
}

/* A search or a walk saves all of the program's registers on the stack, where the usual call overwrites none of them.
 * Collectors such as Ruby's take those words for references, and keep dead objects. So the caller leaves by a jump to
 * here, whose frame takes the place of theirs. */
static NOINLINE void *wipe_frames_and_give(void *block)
{
	enum { USUAL_BYTES = 320 };
	typedef uint64_t two_words __attribute__((vector_size(16)));
	volatile two_words frames[USUAL_BYTES / sizeof(two_words)];
#pragma GCC unroll 32
	for (size_t i = 0; i < ARRAY_LENGTH(frames); i++)
		frames[i] = (two_words){ 0 };
	/* Saving the frame pointer fills the word that alignment would leave as it was. */
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
	return block;
}

NOINLINE void *quick_allocate_after_wrong_guess(struct thread *thread, const void *block, size_t size, unsigned call,
						const struct call_frame *frame)
{
	send_plainly(&thread->sender, search_stack(&thread->sender, frame), block, size, call, frame);
	return wipe_frames_and_give(quick_finish_allocation(thread, &thread->sender, block));
}

NOINLINE void *quick_allocate_with_number(struct thread *thread, const void *block, uint64_t word)
{
	sender_send_pair(&thread->sender, WIRE_NUMBERED, (uintptr_t)block, word);
	return quick_finish_allocation(thread, &thread->sender, block);
}

NOINLINE void recorder_send_with_stack(struct sender *sender, unsigned call, const void *block, size_t size,
				       const struct call_frame *frame)
{
	enum wire_op op = call & (CALL_UNWRITTEN - 1);
	if (UNLIKELY(sender->scripts->active) && !scripts_prepare(sender))
		return;
	const struct cached_stack *stack =
		op <= WIRE_REALLOC && fits_with_number(block, size) ? find_stack(sender, frame) : NULL;
	if (stack && sender->script)
		scripts_send_known_stack(sender, op, frame, stack);
	if (stack)
		sender_send_pair(sender, WIRE_NUMBERED, (uintptr_t)block, numbered_word(stack, size, call));
	else if ((size | machine_untagged((uintptr_t)block) >> 1) >= WIRE_MAX_BYTES)
		note_too_large(sender);
	else
		send_frames(sender, block, size, call, frame);
	if (UNLIKELY(size >= WIRE_LARGE_BYTES))
		lane_note_large(&sender->lane);
}

static NOINLINE void take_sample(struct thread *thread, struct sender *sender, const void *block)
{
	thread->skip_bytes = sampler_draw(&thread->random_state, sender->lane.header->sample_bytes);
	/* This or an earlier store may have overwritten the pause, which the next hook then takes up again. */
	atomic_signal_fence(memory_order_seq_cst);
	if (sender->recording->paused)
		thread->epoch = 0;
	thread->skip_bytes_after_sample = thread->skip_bytes;
	thread->sampled_block = block;
	sampler_change_stamp();
	/* A call that began before a pause is still recorded, so its free must be too. */
	if (block)
		wire_filter_count(connection_filter, wire_filter_slot((uintptr_t)block), 1);
}

static bool is_zero(const uintptr_t *words, size_t count)
{
	size_t i = 0;
	for (; i + 4 <= count; i += 4)
		if (words[i] | words[i + 1] | words[i + 2] | words[i + 3])
			return false;
	for (; i < count; i++)
		if (words[i])
			return false;
	return true;
}

/* What earlier blocks left in a new one would pass for pointers, and hide leaks. */
static NOINLINE void wipe_for_leak_search(void *block, size_t size)
{
	/* Larger blocks nearly always come fresh from the kernel, and reading them would fill page tables. */
	enum { LIMIT_BYTES = 1 << 20, SMALL_BYTES = 256 };
	size_t left = ALIGN_DOWN(MIN(size, (size_t)LIMIT_BYTES), sizeof(uintptr_t));
	/* Writing only where there is something leaves untouched pages as they are. */
	for (char *start = block; left;) {
		size_t bytes = MIN(left, ALIGN_UP(MACHINE_MIN_PAGE_BYTES - (uintptr_t)start % MACHINE_MIN_PAGE_BYTES,
						  sizeof(uintptr_t)));
		if (size <= SMALL_BYTES || !is_zero((const uintptr_t *)start, bytes / sizeof(uintptr_t)))
			memset(start, 0, bytes);
		start += bytes;
		left -= bytes;
	}
}

/* A hook within a hook gives the same bytes a second chance, which an unsampled call has no time to prevent. */
static NOINLINE void note_nested_sample(void)
{
	recorder_note_text(WIRE_TEXT_MISSING, "the allocator's functions call one another, so such calls are estimated "
					      "too high; record without --sample");
}

NOINLINE void *quick_note_any_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
					 const struct call_frame *frame, bool is_claimed)
{
	if (!is_claimed && block && block == thread->last_block) {
		if (thread->sampling)
			note_nested_sample();
		return (void *)block;
	}
	struct sender *sender = is_claimed ? &thread->sender : enter_slowly(false, frame);
	if (!sender)
		return (void *)block;
	if (sender->sampling)
		take_sample(thread, sender, block);
	if (sender->finding_leaks && block && (call & CALL_UNWRITTEN))
		wipe_for_leak_search((void *)block, size);
	if (block)
		recorder_send_with_stack(sender, call, block, size, frame);
	thread->last_block = block;
	sender_release(sender);
	return (void *)block;
}

void recorder_note_allocation(struct thread *thread, const void *block, size_t size, unsigned call,
			      const struct call_frame *frame)
{
	if (LIKELY(!thread->last_block))
		quick_note_allocation(thread, block, size, call, frame);
	else
		quick_note_any_allocation(thread, block, size, call, frame, false);
}

NOINLINE void quick_note_any_release(struct thread *thread, const struct hook *hook, const void *block, enum wire_op op,
				     const struct call_frame *frame, bool is_claimed)
{
	struct sender *sender = is_claimed ? &thread->sender : enter_slowly(false, frame);
	if (!sender)
		return;
	track_release(thread, sender, block, op);
	modules_note_free(sender, block);
	scripts_note_release(sender, block);
	if (sender->sampling && block == thread->sampled_block && thread->skip_bytes == thread->skip_bytes_after_sample)
		sender_send(sender, WIRE_STILL_LATEST, (uintptr_t)block, NULL, 0);
	if (sender->sampling && op == WIRE_FREE)
		*find_sent_free(thread, block) = stamped(block);
	uint64_t size = sender->sends_freed_sizes && hook->usable_size ? hook->usable_size((void *)block) : 0;
	if (size)
		sender_send_pair(sender, op, (uintptr_t)block, size);
	else
		sender_send_value(sender, op, (uintptr_t)block);
	sender_release(sender);
}

void recorder_note_release(struct thread *thread, const struct hook *hook, const void *block, enum wire_op op,
			   const struct call_frame *frame)
{
	quick_note_release(thread, hook, block, op, frame);
}

/* The collector knows one realloc on each lane. Another flow has begun one since ours, or has the sender that ours
 * began on. */
static NOINLINE void resume_release(struct thread *thread, struct sender *sender, const void *old_block)
{
	for (struct sender *other = &thread->sender; other; other = other->spare)
		if (other->resizing == old_block)
			other->resizing = NULL;
	uint64_t begun = wire_head(WIRE_RELEASE_BEGIN, 0, (uintptr_t)old_block);
	sender_send(sender, WIRE_RELEASE_BEGIN, 0, &begun, sizeof begun);
}

void recorder_note_resize(const struct resize *resize, const void *block, size_t size, bool released,
			  const struct call_frame *frame)
{
	struct thread *thread = resize->thread;
	bool is_nested = block && block == thread->last_block, is_recorded = resize->wanted && block && !is_nested;
	if (UNLIKELY(is_nested && resize->wanted && thread->sampling))
		note_nested_sample();
	struct sender *sender = enter(thread, frame);
	if (UNLIKELY(!sender))
		return;
	if (UNLIKELY(resize->releasing != sender->resizing) && (sender->resizing || !is_nested))
		resume_release(thread, sender, resize->releasing);
	sender->resizing = NULL;
	if (resize->releasing && !is_recorded)
		sender_send(sender, WIRE_RELEASE_END, released, NULL, 0);
	if (UNLIKELY(sender->sampling) && resize->releasing && released)
		*find_sent_free(thread, resize->releasing) = resize->stamped_old;
	if (UNLIKELY(sender->sampling) && resize->wanted && !is_nested)
		take_sample(thread, sender, block);
	if (LIKELY(is_recorded && quick_can_allocate(sender, block, size)))
		send_plainly(sender, find_stack(sender, frame), block, size, WIRE_REALLOC, frame);
	else if (is_recorded)
		recorder_send_with_stack(sender, WIRE_REALLOC, block, size, frame);
	if (resize->wanted)
		thread->last_block = block;
	sender_release(sender);
}

NOINLINE void recorder_note(enum wire_op op, uint64_t value, const void *payload, size_t payload_bytes)
{
	struct sender *sender = recorder_enter(CALL_FRAME);
	if (!sender)
		return;
	sender_send(sender, op, value, payload, payload_bytes);
	sender_release(sender);
}

void recorder_note_text(enum wire_text purpose, const char *text)
{
	recorder_note(WIRE_TEXT, purpose, text, strnlen(text, WIRE_MAX_TEXT_BYTES));
}
