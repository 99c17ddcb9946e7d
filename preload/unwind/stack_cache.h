/* Recognises whole stacks. A stack that starts at a given stack pointer and return address is nearly always one that
 * was seen there before, so each sender remembers the checks (walk_state.h) of its recent stacks, under numbers that
 * the collector knows too. Confirming a stack takes no step: its slots are compared from the inside out, so each load
 * is one that a real walk would have made, and the processor runs them side by side.
 *
 * One flow of control uses a cache at a time. A sender gets one only once it has proven busy, and all caches together
 * stay within a few megabytes. A full cache starts afresh. */
#pragma once

#include "preload/unwind/walk.h"

enum { STACK_CACHE_WAYS = 4, STACK_CACHE_CHECKS_AT_ONCE = 4 };

struct cached_stack {
	uintptr_t sp, address;
	uintptr_t needed_fp;            /* As in struct walk_frame. */
	struct cached_stack *successor; /* The stack that came after this one last time. */
	uint32_t span_bytes;            /* The checks read within so many bytes from `sp`. */
	uint32_t readable_at;           /* The value of readable_losses when those were last found readable. */
	uint16_t number, extra_bytes;
	uint32_t groups_bytes;
	/* The caller's extra bytes follow these. */
	struct cached_checks {
		uint16_t distances[STACK_CACHE_CHECKS_AT_ONCE]; /* Of the slots from `sp`, in words. */
		uintptr_t values[STACK_CACHE_CHECKS_AT_ONCE];
	} groups[];
};

/* Empty when zeroed. */
struct stack_cache {
	struct cached_stack *latest; /* NULL while the cache is empty. */
	struct stack_cache_set {
		uint32_t offsets[STACK_CACHE_WAYS]; /* From `sets`, the newest first. 0 for none. */
	} * sets;
	size_t set_mask, bytes, used_bytes;
	uint32_t stack_count, walk_count;
};

/* The stack of the caller of the function that owns `frame`, if it is known. The cache must not be empty. */
const struct cached_stack *stack_cache_find(struct stack_cache *cache, const struct call_frame *frame);

/* Remembers the stack that was just walked, with some bytes of the caller's. NULL if it is not to be remembered. */
const struct cached_stack *stack_cache_add(struct stack_cache *cache, const struct walk *walk, const void *extra,
					   size_t extra_bytes);

static inline const void *cached_stack_extra(const struct cached_stack *stack)
{
	return (const char *)stack->groups + stack->groups_bytes;
}

/* Also gives the memory back. */
void stack_cache_clear(struct stack_cache *cache);
