/* Reads stack memory for a walk, and never faults. A guessed frame pointer or a wrong unwind table can lead anywhere,
 * and a coroutine's stack can be unmapped at any time without our knowing. So memory is read directly only
 *
 * - on the page of a frame that is known to be live,
 * - on the thread's own stack, which stays mapped for as long as the thread runs, or
 * - by a step that has led to a real caller before, from frames that were all found by unwind tables. Such a step reads
 *   a frame that is still to be returned to.
 *
 * In the last two cases the page must also be among the readable ones (readable.h). The kernel copies all else. */
#pragma once

#include "preload/unwind/readable.h"

enum { STACK_READER_COPY_BYTES = 1024 };

struct stack_reader {
	/* A word can be read directly at any address from `window_start` up to, but not at, `window_end`. */
	uintptr_t window_start, window_end;
	struct address_range own_stack;
	long tid;
	bool is_blind; /* The kernel has refused to say whether a page is readable, so stacks would end early. */
	/* What this walk has done so far. */
	bool has_guessed;   /* It has gone on from a frame without a table, and not on the thread's own stack. */
	bool is_repeatable; /* All that it has read could be read directly by a later walk that meets its frames. */
	bool has_failed;    /* A load has. Only the slow walk looks at this, and clears it. */
	uintptr_t copy_start;
	uintptr_t copy[STACK_READER_COPY_BYTES / sizeof(uintptr_t)];
};

ALWAYS_INLINE bool stack_reader_is_own(const struct stack_reader *reader, uintptr_t address)
{
	return address_range_holds(reader->own_stack, address);
}

/* Puts the window at a slot that is known to be readable. */
ALWAYS_INLINE void stack_reader_move_window(struct stack_reader *reader, uintptr_t slot)
{
	uintptr_t end = ALIGN_DOWN(slot, MACHINE_MIN_PAGE_BYTES) + MACHINE_MIN_PAGE_BYTES;
	if (LIKELY(stack_reader_is_own(reader, slot))) {
		uintptr_t known_end = readable_known_end(slot);
		end = MAX(end, MIN(known_end, reader->own_stack.end));
	}
	reader->window_start = slot;
	reader->window_end = end - (sizeof(uintptr_t) - 1);
}

/* Starts a walk at a slot of the calling thread's live frames. */
ALWAYS_INLINE void stack_reader_begin(struct stack_reader *reader, uintptr_t slot)
{
	stack_reader_move_window(reader, slot);
	reader->has_guessed = false;
	reader->is_repeatable = true;
	reader->copy_start = 0;
}

/* Fails for a word that is unreadable or not aligned. */
bool stack_reader_load(struct stack_reader *reader, uintptr_t address, uintptr_t *value);

/* Call before the loads of a step that an unwind table has given. The frame at `return_address` lies from `sp` to
 * `cfa`, and has its caller's address at `return_slot`. */
void stack_reader_enter_frame(struct stack_reader *reader, uintptr_t return_address, uintptr_t sp, uintptr_t cfa,
			      uintptr_t return_slot);

/* Call after any step that has found a caller, with that caller's stack pointer. */
void stack_reader_leave_frame(struct stack_reader *reader, uintptr_t sp, bool by_table);
