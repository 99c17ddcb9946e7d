/* Follows which frames of a sender's native stack run an interpreter's loop, and stores them with the stacks in its
 * cache. A stored loop leads to the next one out, which may have been stored with an earlier stack, so a deep stack
 * takes room only for the loops that are new. */
#pragma once

#include "preload/runtimes/runtime.h"
#include "preload/unwind/stack_cache.h"

/* Those of the latest walk. Empty when zeroed. */
struct script_loops {
	size_t count;
	size_t stored_count; /* So many outer ones have a copy in the cache, unless that has started afresh since. */
	struct script_loop items[WIRE_MAX_FRAMES + 1]; /* Outermost first. */
	const struct script_loop *stored[WIRE_MAX_FRAMES];
	uint8_t hazards[WIRE_MAX_FRAMES + 1]; /* By native depth: why the interpreter's frames may not be read. */
	size_t depth;
	bool is_whole; /* The walk has reached the start of the stack. */
};

/* After each walk. `code` is what counts as the loop. */
void script_loops_follow(struct script_loops *loops, const struct walk *walk, struct address_range code,
			 const struct runtime_landmarks *landmarks);

/* Drops those that are in the interpreter's module, but not in `code`. */
void script_loops_narrow(struct script_loops *loops, const struct walk *walk, struct address_range code,
			 struct address_range module);

/* Both are NULL for a stack without loops, and for one with a hazard. A signal can find the interpreter's frames half
 * made or just unmapped, and its end frees them. */
static inline const struct script_loop *script_loops_innermost(const struct script_loops *loops)
{
	return loops->count && !loops->hazards[loops->depth] ? &loops->items[loops->count - 1] : NULL;
}

static inline const struct script_loop *script_loops_of_cached(const struct cached_stack *stack)
{
	return stack->has_extra ? cached_stack_extra(stack) : NULL;
}

/* The same as stack_cache_add(), with the loops. */
const struct cached_stack *script_loops_add_to_cache(struct script_loops *loops, struct stack_cache *cache,
						     const struct walk *walk);
