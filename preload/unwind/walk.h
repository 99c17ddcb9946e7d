/* The walker: captures the calling thread's stack, as a change to the one that it captured before. A walk steps only
 * until it meets a frame of that stack, and then confirms the rest by comparing the slots that they were read from.
 *
 * One flow of control uses a `struct walk` at a time. A walk takes no lock, calls nothing above this folder, and never
 * faults (stack_reader.h). */
#pragma once

#include "preload/unwind/slow_walk.h"

/* Makes the next walk start afresh, on the calling thread. `walk` is zeroed or has been used before. */
void walk_reset(struct walk *walk, struct walk_tables *tables, long tid);

/* Makes the next walk give all of its frames. */
static inline void walk_forget(struct walk *walk)
{
	walk->known_count = 0;
}

/* Walks from the caller of the function that owns `frame`. If that fails, clear `walk->obstacle` away and try again. */
bool walk_stack(struct walk *walk, const struct call_frame *frame);

/* A frame of the result, by its depth from 1 at the outside. Depth 0 has a stack pointer above all others. */
ALWAYS_INLINE const struct walk_frame *walk_frame_at(const struct walk *walk, size_t depth)
{
	return depth <= walk->kept_count ? &walk->known[depth]
					 : &walk->fresh[walk->kept_count + walk->fresh_count - depth];
}

/* The extent of the function that holds an address, if its module is known. */
bool walk_find_function(struct walk *walk, uintptr_t address, struct address_range *function);

/* Whether the known frames end at a stray frame pointer (step.h) on which nothing else depends. Gives the check of the
 * slot where it was saved, or NULL if it is still in its register. */
bool walk_find_stray_fp(const struct walk *walk, const struct word_check **check);
