/* Steps from C code to the Go functions that called it. Those lie on a goroutine's stack, far from the thread's, and
 * are linked by frame pointers.
 *
 * Go moves that stack when it grows, which it can while C has called back into Go. The frame pointer that C has saved
 * is then stale. So the stack is found as Go itself finds it on return, through the goroutine's record. It cannot move
 * during a walk: only the goroutine grows it, and the garbage collector shrinks none that is in a call to C.
 *
 * If unwind tables alone have led to the call, it is still to be returned to, and the goroutine is read directly, on
 * pages that are known to be readable. After a guess or a link, it may be a leftover, and the kernel copies all. */
#pragma once

#include "preload/unwind/walk_state.h"

/* Zero it before a walk, but for `is_live`. */
struct goroutine {
	bool is_live;      /* No guess or link has led to the first call. */
	uintptr_t record;  /* Go's `g`. */
	uintptr_t host_sp; /* Of the latest call, on the thread's stack. */
	struct address_range stack;
	uintptr_t readable_page;
};

/* Whether a step has led to this frame on the goroutine's stack. */
static inline bool goroutine_holds(const struct goroutine *goroutine, const struct walk_frame *frame)
{
	return frame->sp > goroutine->stack.start && frame->sp <= goroutine->stack.end;
}

/* Both fill in the caller's `sp`, `address` and `fp`, and fail where the stack ends. The first is for a frame with
 * STEP_GOROUTINE. The second is for one that the goroutine holds, and leads back to the thread's stack if C called it.
 */
bool goroutine_enter(struct goroutine *goroutine, struct stack_reader *reader, const struct walk_frame *frame,
		     struct walk_frame *caller);
bool goroutine_step(struct goroutine *goroutine, struct stack_reader *reader, const struct walk_frame *frame,
		    struct walk_frame *caller);

/* Does what goroutine_step() would for as many frames as are quick: their addresses are in `code`, and their callers
 * are on the page that was read last. They get the host's `sp`. Returns the first frame that is left, at most `limit`.
 */
ALWAYS_INLINE struct walk_frame *goroutine_step_quickly(const struct goroutine *goroutine, struct address_range code,
							struct walk_frame *frame, const struct walk_frame *limit)
{
	uintptr_t sp = frame->sp, fp = frame->fp, address = frame->address;
	uintptr_t end = MIN(goroutine->readable_page + MACHINE_MIN_PAGE_BYTES, goroutine->stack.end);
	if (sp < goroutine->readable_page || !goroutine->readable_page)
		return frame;
	while (frame != limit && address - code.start < code.end - code.start && fp >= sp &&
	       fp <= end - sizeof(struct frame_record) && fp % sizeof fp == 0) {
		const struct frame_record *saved = (const struct frame_record *)fp;
		*frame++ = (struct walk_frame){ goroutine->host_sp, address, .fp = fp };
		sp = (uintptr_t)(saved + 1);
		fp = saved->caller_frame_pointer;
		address = saved->return_address;
	}
	*frame = (struct walk_frame){ sp, address, .fp = fp };
	return frame;
}
