/* Steps from C code to the Go functions that called it. Those lie on a goroutine's stack, far from the thread's, and
 * are linked by frame pointers.
 *
 * Go moves that stack when it grows, which it can while C has called back into Go. The frame pointer that C has saved
 * is then stale. So the stack is found as Go itself finds it on return, through the goroutine's record. It cannot move
 * during a walk: only the goroutine grows it, and the garbage collector shrinks none that is in a call to C.
 *
 * If unwind tables alone have led to the call, it is still to be returned to, and the goroutine is read directly, on
 * pages that are known to be readable. After a guess, the call may be a leftover, and the kernel copies all. */
#pragma once

#include "preload/unwind/walk_state.h"

/* Zero it before a walk, but for `is_live`. */
struct goroutine {
	bool is_live;      /* No guess has led to the first call. */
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
