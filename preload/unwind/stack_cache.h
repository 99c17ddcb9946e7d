/* Recognises whole stacks. A stack that starts at a given stack pointer and return address is nearly always one that
 * was seen there before, so each sender remembers the checks (walk_state.h) of its recent stacks, under numbers that
 * the collector knows too. Confirming a stack takes no step: its slots are compared from the inside out, so each load
 * is one that a real walk would have made, and the processor runs them side by side.
 *
 * The first try is the stack that last started there after the same previous stack. After that, the stacks that start
 * at one place form a tree: where one of them fails a check, the value that is there instead leads to the next to try.
 * So any number of callers can share a wrapper of malloc.
 *
 * One flow of control uses a cache at a time. A sender gets one only once it has proven busy, and all caches together
 * stay within a few megabytes. A full cache starts afresh. If few of its stacks came again, it then takes only
 * some of the walks, which is enough to catch those that do. */
#pragma once

#include "preload/unwind/walk.h"

enum { STACK_CACHE_CHECKS_AT_ONCE = 4 };

struct cached_stack {
	uintptr_t sp, address;
	uintptr_t needed_fp;  /* As in struct walk_frame. */
	uint32_t span_bytes;  /* The checks read within so many bytes from `sp`. */
	uint32_t readable_at; /* The value of readable_losses when those were last found readable. */
	uint16_t number, extra_bytes;
	uint32_t groups_bytes;
	uint32_t parent_offset;     /* Of the stack that leads to this one in the tree, or 0. */
	uint32_t shared_bytes : 31; /* Of the first groups, which are the same as that one's. */
	uint32_t is_reused : 1;
	/* The caller's extra bytes follow these. */
	struct cached_checks {
		uint16_t distances[STACK_CACHE_CHECKS_AT_ONCE]; /* Of the slots from `sp`, in words. */
		uintptr_t values[STACK_CACHE_CHECKS_AT_ONCE];
	} groups[];
};

/* Empty when zeroed. */
struct stack_cache {
	/* One mapping holds two hash tables and then the stacks. Offsets count from its start, and 0 is for none. */
	uint32_t *guesses;
	struct stack_cache_link {
		uint32_t key, offset;
	} * links;
	uint32_t latest_offset; /* 0 while the cache is empty. */
	uint32_t guess_mask, link_mask, bytes, used_bytes;
	uint32_t stack_count, walk_count;
	uint32_t reused_count; /* Of the stacks that have been met again. */
	uint32_t skip_count;   /* Of walks to let pass before the next is remembered. */
	bool is_choosy;
	/* Where the latest search came to nothing, which is where its stack belongs. */
	uint32_t vacant_key, vacant_parent_offset;
};

static inline bool stack_cache_is_empty(const struct stack_cache *cache)
{
	return !cache->latest_offset;
}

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
