/* Recognises whole stacks. A stack that starts at a given stack pointer and return address is nearly always one that
 * was seen there before, so each sender remembers the checks (walk_state.h) of its recent stacks, under numbers that
 * the collector knows too. Confirming a stack takes no step: its slots are compared from the inside out, so each load
 * is one that a real walk would have made, and the processor runs them side by side.
 *
 * The first try is the stack that last started there after the same previous stack. Mostly that is the very one that
 * followed last time, which is found without hashing. After that, the stacks that start at one place form a tree: where
 * one of them fails a check, the value that is there instead leads to the next to try. So any number of callers can
 * share a wrapper of malloc.
 *
 * Code without tables, as a JIT compiler makes it, may keep any data in the frame pointer's register. A stack ends
 * there whatever that stray value is, so any other passes for it that cannot be a frame pointer either.
 *
 * One flow of control uses a cache at a time. A sender gets one only once it has proven busy, and all caches together
 * stay within a few megabytes. A full cache starts afresh. If few of its stacks came again, it then takes only
 * some of the walks, which is enough to catch those that do. And if it has cost more than it has saved, it first rests
 * for a while: a walk that meets the previous stack after a few frames is quicker than a search that fails. */
#pragma once

#include "preload/unwind/walk.h"

enum { STACK_CACHE_CHECKS_AT_ONCE = 4, STACK_CACHE_ALL_PASS = -1 };

/* A slot's value above its distance from the stack pointer, in words. Loads are what limits the checks' speed, and
 * this takes one for both. A return address that is signed loses the part of its signature that does not fit. */
ALWAYS_INLINE uint64_t cached_check(uintptr_t value, uint16_t distance)
{
	return value << 16 | distance;
}

ALWAYS_INLINE uintptr_t cached_check_value(uint64_t check)
{
	return check >> 16;
}

ALWAYS_INLINE size_t cached_check_distance(uint64_t check)
{
	return (uint16_t)check;
}

ALWAYS_INLINE bool cached_check_passes(uint64_t check, const uintptr_t *slot)
{
	return MACHINE_SIGNS_RETURN_ADDRESSES ? cached_check(*slot, check) == check
					      : machine_word_is(slot, cached_check_value(check));
}

struct cached_stack {
	uintptr_t sp, address;
	struct cached_stack *next; /* The one that followed it last time, or one that starts nowhere. */
	uintptr_t needed_fp;       /* As in struct walk_frame. */
	/* These two are whole words, which the hooks can use without a calculation. */
	const struct cached_checks *groups_end;
	uint64_t number;
	uint32_t span_bytes;         /* The checks read within so many bytes from `sp`. */
	uint32_t readable_at;        /* The value of readable_losses when those were last found readable. */
	uint32_t parent_offset : 29; /* Of the stack that leads to this one in the tree, or 0. */
	uint32_t is_reused : 1, has_extra : 1;
	uint32_t needed_fp_is_stray : 1;
	uint16_t shared_bytes;   /* Of the first groups, which are the same as its parent's. */
	uint16_t stray_distance; /* That of the check of a stray frame pointer, or else UINT16_MAX. */
	/* A stack of one frame has none. The caller's extra bytes follow. */
	struct cached_checks {
		uint64_t checks[STACK_CACHE_CHECKS_AT_ONCE]; /* Each is a cached_check(). */
	} groups[];
};

/* What the mapping of a cache starts with. The table of links and then the stacks follow the guesses. Offsets count
 * from here, and 0 is for none. */
struct stack_cache_memory {
	uintptr_t no_sp; /* Always 0, so that the offset 0 needs no test: it gives a stack that starts nowhere. */
	uint32_t guesses[];
};

/* Zero it, and call stack_cache_clear() before anything else. */
struct stack_cache {
	/* Its mapping. But while it rests, as it does at first, one that all caches share and that has no stacks. */
	struct stack_cache_memory *memory;
	/* While the cache is empty, one that starts nowhere, follows itself and cannot be written to. */
	struct cached_stack *latest;
	uint64_t hit_count;
	uint32_t guess_mask, link_mask;
	uint32_t skip_count; /* Of walks to let pass before the next is remembered. */
	uint32_t bytes, used_bytes;
	struct stack_cache_memory *mapping; /* Once `bytes` is set. */
	/* These and the hits count from when it started afresh. */
	uint32_t stack_count;
	uint32_t reused_count;      /* Of the stacks that have been met again. */
	uint32_t fresh_frame_count; /* Of the walks that found the stacks. */
	bool is_choosy;
	/* Where the latest search came to nothing, which is where its stack belongs. */
	uint32_t vacant_key, vacant_parent_offset;
};

static inline bool stack_cache_is_empty(const struct stack_cache *cache)
{
	return !cache->latest->sp;
}

/* The stack of the caller of the function that owns `frame`, if it is known. Try stack_cache_guess() first. The cache
 * must not be empty. */
const struct cached_stack *stack_cache_search(struct stack_cache *cache, const struct call_frame *frame);

/* After each walk that could be remembered: whether to call stack_cache_add(). */
ALWAYS_INLINE bool stack_cache_wants_walk(struct stack_cache *cache)
{
	if (!cache->skip_count)
		return true;
	cache->skip_count--;
	return false;
}

/* Remembers the stack that was just walked, and leaves room after it for some bytes of the caller's. NULL if it is not
 * to be remembered. The number 0 tells that all earlier stacks are gone. */
struct cached_stack *stack_cache_add(struct stack_cache *cache, const struct walk *walk, size_t room_bytes);

/* Directly afterwards: takes a part of that room, for the caller to fill. It is the stack's cached_stack_extra(). */
void *stack_cache_take_extra(struct stack_cache *cache, struct cached_stack *stack, size_t bytes);

static inline const void *cached_stack_extra(const struct cached_stack *stack)
{
	return stack->groups_end;
}

/* Also gives the memory back. */
void stack_cache_clear(struct stack_cache *cache);

/* Gives back its addresses too. The cache may be used again, but can then be smaller. */
void stack_cache_unmap(struct stack_cache *cache);

/* The rest is the first try, which hooks have inline. */

ALWAYS_INLINE struct cached_stack *stack_cache_at(const struct stack_cache *cache, uint32_t offset)
{
	return (struct cached_stack *)((char *)cache->memory + offset);
}

ALWAYS_INLINE uint32_t *stack_cache_find_guess(const struct stack_cache *cache, uintptr_t sp, uintptr_t address)
{
	uint32_t hash = (uint32_t)(sp * 8 + address + (uintptr_t)cache->latest) * 0x9e3779b9;
	return &cache->memory->guesses[hash >> 18 & cache->guess_mask];
}

/* Whether the stack starts where the caller of the function that owns `frame` is, which is at `address`. */
ALWAYS_INLINE bool cached_stack_starts_at(const struct cached_stack *stack, const struct call_frame *frame,
					  uintptr_t address)
{
	return LIKELY(stack->sp == call_frame_sp(frame)) && LIKELY(stack->address == address) &&
	       (LIKELY(!stack->needed_fp) || LIKELY(stack->needed_fp == frame->caller_frame_pointer + WALK_FP_BIAS) ||
		(stack->needed_fp_is_stray &&
		 step_is_stray_fp(frame->caller_frame_pointer, stack->sp + stack->span_bytes)));
}

/* Runs the checks from `*group` on. Leaves it at the first that fails and returns that
 * one's index, or returns STACK_CACHE_ALL_PASS. The stack must start at `slots`, and its span must be readable. */
ALWAYS_INLINE int cached_stack_run_checks(const struct cached_stack *stack, const uintptr_t *slots,
					  const struct cached_checks **group)
{
	for (; *group != stack->groups_end; ++*group) {
#pragma GCC unroll 4
		for (int i = 0; i < STACK_CACHE_CHECKS_AT_ONCE; i++) {
			uint64_t check = (*group)->checks[i];
			if (UNLIKELY(!cached_check_passes(check, &slots[cached_check_distance(check)])))
				return i;
		}
	}
	return STACK_CACHE_ALL_PASS;
}

/* The same as stack_cache_search(), but it tries only the likeliest stack. `address` is the frame's return address. */
ALWAYS_INLINE const struct cached_stack *stack_cache_guess(struct stack_cache *cache, const struct call_frame *frame,
							   uintptr_t address)
{
	struct cached_stack *stack = cache->latest->next;
	if (UNLIKELY(!cached_stack_starts_at(stack, frame, address))) {
		stack = stack_cache_at(cache, *stack_cache_find_guess(cache, call_frame_sp(frame), address));
		if (UNLIKELY(!cached_stack_starts_at(stack, frame, address)))
			return NULL;
		cache->latest->next = stack;
	}
	const struct cached_checks *group = stack->groups;
	if (!stack)
		__builtin_unreachable();
	if (UNLIKELY(stack->readable_at != readable_losses) ||
	    cached_stack_run_checks(stack, (const uintptr_t *)call_frame_sp(frame), &group) != STACK_CACHE_ALL_PASS)
		return NULL;
	cache->latest = stack;
	cache->hit_count++;
	return stack;
}
