/* The bodies of the hooks that allocate and free. They are macros because a walk starts from the hook's own frame. An
 * allocation is recorded after the real call and a free before it, so that no other thread can use the address in
 * between. */
#pragma once

#include "preload/platform/hook.h"
#include "preload/platform/patched.h"
#include "preload/record/quick.h"
#include "preload/record/recorder.h"

/* Whether the allocator itself makes this call, in the course of one that is being recorded. A signal handler or a
 * new-handler that runs meanwhile calls from elsewhere, and counts. After a tail call, the caller is the outer hook. */
ALWAYS_INLINE bool is_inner_caller(const struct thread *thread, uintptr_t caller)
{
	const struct hook *outer = thread->entered;
	return UNLIKELY(outer) &&
	       (image_is_own_code(caller) ||
		(outer->module ? patched_is_own_code(outer->module, caller - 1) : hooks_is_allocator_code(caller)));
}

ALWAYS_INLINE bool is_inner_call(const struct thread *thread, const struct call_frame *frame)
{
	return is_inner_caller(thread, frame->return_address);
}

static NOINLINE UNUSED void *note_among_hooks(struct thread *thread, void *block, size_t size, unsigned call,
					      const struct call_frame *frame)
{
	recorder_note_allocation(thread, is_inner_call(thread, frame) ? NULL : block, size, call, frame);
	return block;
}

/* For the busiest hooks. Records an allocation unless the allocator itself has made it, and gives the block back. */
ALWAYS_INLINE void *note_inline(struct thread *thread, void *block, size_t size, unsigned call,
				const struct call_frame *frame)
{
	if (UNLIKELY(thread->entered) || UNLIKELY(thread->last_block))
		return note_among_hooks(thread, block, size, call, frame);
	return quick_note_allocation(thread, block, size, call, frame);
}

/* `real_call` gives a block or NULL. */
#define ALLOCATE(op, alignment, size, real_call) \
	do { \
		struct thread *thread_ = recorder_thread(); \
		if (!thread_ || !recorder_wants_allocation(thread_, size)) \
			return real_call; \
		void *block_ = real_call; \
		recorder_note_allocation(thread_, is_inner_call(thread_, CALL_FRAME) ? NULL : block_, size, \
					 recorder_call(op, alignment), CALL_FRAME); \
		KEEP_FRAME(); \
		return block_; \
	} while (0)

/* `real_call` gives 0 and stores a block in `*out`, or an error. */
#define ALLOCATE_INTO(out, alignment, size, real_call) \
	do { \
		struct thread *thread_ = recorder_thread(); \
		if (!thread_ || !recorder_wants_allocation(thread_, size)) \
			return real_call; \
		int error_ = real_call; \
		recorder_note_allocation(thread_, error_ || is_inner_call(thread_, CALL_FRAME) ? NULL : *(out), size, \
					 recorder_call(WIRE_ALIGNED | CALL_UNWRITTEN, alignment), CALL_FRAME); \
		KEEP_FRAME(); \
		return error_; \
	} while (0)

/* `released_on_null` says whether the old block is gone when the call gives NULL. */
#define REALLOCATE(name, old, size, released_on_null, real_call) \
	do { \
		struct resize resize_ = resize_begin(&entry_##name, old, size, CALL_FRAME); \
		if (!resize_.releasing && !resize_.wanted) \
			return real_call; \
		void *block_ = real_call; \
		resize_finish(resize_, block_, size, block_ || (released_on_null), CALL_FRAME); \
		return block_; \
	} while (0)

#define RELEASE(name, block, real_call) \
	do { \
		struct thread *thread_ = recorder_thread(); \
		if (thread_ && !recorder_rules_out_free(block) && (block) && !is_inner_call(thread_, CALL_FRAME)) \
			recorder_note_release(thread_, &entry_##name, block, WIRE_FREE, CALL_FRAME); \
		real_call; \
	} while (0)

/* Stops the call before it from becoming a jump, which would give up the frame that it was passed. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

/* A product that overflows is a size that no allocator grants. */
ALWAYS_INLINE size_t array_bytes(size_t count, size_t item_bytes)
{
	size_t bytes;
	return __builtin_mul_overflow(count, item_bytes, &bytes) ? SIZE_MAX : bytes;
}

ALWAYS_INLINE struct resize resize_begin(const struct hook *hook, const void *old, size_t size,
					 const struct call_frame *frame)
{
	struct resize resize = { .thread = recorder_thread() };
	if (!resize.thread || is_inner_call(resize.thread, frame))
		return resize;
	if (old && !recorder_rules_out_free(old)) {
		resize.stamped_old = stamped(old);
		recorder_note_release(resize.thread, hook, resize.releasing = old, WIRE_RELEASE_BEGIN, frame);
	}
	resize.wanted = recorder_wants_allocation(resize.thread, size);
	return resize;
}

ALWAYS_INLINE void resize_finish(struct resize resize, const void *block, size_t size, bool released,
				 const struct call_frame *frame)
{
	if (resize.releasing || resize.wanted)
		recorder_note_resize(&resize, block, size, released, frame);
	KEEP_FRAME();
}

/* The signatures that many entries share. */
#define MALLOC_LIKE(declare, scope, op, name) \
	declare(scope, void *, name, size_t size) \
	{ \
		ALLOCATE((op) | CALL_UNWRITTEN, 0, size, REAL(name)(size)); \
	}

#define PAGE_MALLOC_LIKE(declare, scope, name) \
	declare(scope, void *, name, size_t size) \
	{ \
		ALLOCATE(WIRE_ALIGNED, machine_page_bytes(), size, REAL(name)(size)); \
	}

#define CALLOC_LIKE(declare, scope, op, name) \
	declare(scope, void *, name, size_t count, size_t item_bytes) \
	{ \
		ALLOCATE(op, 0, array_bytes(count, item_bytes), REAL(name)(count, item_bytes)); \
	}

#define MEMALIGN_LIKE(declare, scope, name) \
	declare(scope, void *, name, size_t alignment, size_t size) \
	{ \
		ALLOCATE(WIRE_ALIGNED | CALL_UNWRITTEN, alignment, size, REAL(name)(alignment, size)); \
	}

#define POSIX_MEMALIGN_LIKE(declare, scope, name) \
	declare(scope, int, name, void **out, size_t alignment, size_t size) \
	{ \
		ALLOCATE_INTO(out, alignment, size, REAL(name)(out, alignment, size)); \
	}

#define REALLOC_LIKE(declare, scope, name) \
	declare(scope, void *, name, void *old, size_t size) \
	{ \
		REALLOCATE(name, old, size, size == 0, REAL(name)(old, size)); \
	}

/* Sizes, alignments, flags and tags travel in registers, so one signature passes on whichever an entry takes. */
#define FREE_LIKE(declare, scope, name) \
	declare(scope, void, name, void *block, size_t second, size_t third) \
	{ \
		RELEASE(name, block, REAL(name)(block, second, third)); \
	}

/* The entries that glibc has for aligned blocks, beside aligned_alloc. */
#define ALIGNED_ENTRIES(declare, scope, prefix) \
	MEMALIGN_LIKE(declare, scope, prefix##memalign) \
	POSIX_MEMALIGN_LIKE(declare, scope, prefix##posix_memalign) \
	PAGE_MALLOC_LIKE(declare, scope, prefix##valloc) \
	PAGE_MALLOC_LIKE(declare, scope, prefix##pvalloc)
