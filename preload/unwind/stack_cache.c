#include "preload/unwind/stack_cache.h"

#include "preload/platform/system.h"

enum {
	WALKS_BEFORE_CACHING = 200,
	CHECKS_AT_ONCE = STACK_CACHE_CHECKS_AT_ONCE,
	BYTES_FOR_A_SET = 512,
};

ALWAYS_INLINE struct stack_cache_set *set_of(const struct stack_cache *cache, uintptr_t sp, uintptr_t address)
{
	return &cache->sets[((sp ^ address << 7) * 0x9e3779b97f4a7c15 >> 40) & cache->set_mask];
}

/* Whether the stack starts where the caller of the function that owns `frame` is. */
ALWAYS_INLINE bool starts_at(const struct cached_stack *stack, const struct call_frame *frame)
{
	return stack->sp == call_frame_sp(frame) && stack->address == frame->return_address &&
	       (!stack->needed_fp || stack->needed_fp == (frame->caller_frame_pointer | 1));
}

/* The stack must start at the frame, and its span must be readable. */
ALWAYS_INLINE bool passes_checks(const struct cached_stack *stack, const struct call_frame *frame)
{
	const uintptr_t *slots = (const uintptr_t *)call_frame_sp(frame);
	for (const struct cached_checks *group = stack->groups, *end = cached_stack_extra(stack); group != end;
	     group++) {
#pragma GCC unroll 4
		for (int i = 0; i < CHECKS_AT_ONCE; i++)
			if (UNLIKELY(slots[group->distances[i]] != group->values[i]))
				return false;
	}
	return true;
}

static NOINLINE bool is_still_readable(struct cached_stack *stack)
{
	uint32_t losses = readable_losses;
	if (!readable_span(stack->sp, stack->sp + stack->span_bytes))
		return false;
	stack->readable_at = losses;
	return true;
}

/* The stack is not the expected one, or its span must be looked at again. */
static NOINLINE const struct cached_stack *search(struct stack_cache *cache, const struct call_frame *frame)
{
	struct cached_stack *expected = cache->latest->successor;
	if (UNLIKELY(expected->readable_at != readable_losses) && starts_at(expected, frame) &&
	    is_still_readable(expected) && passes_checks(expected, frame))
		return cache->latest = expected;
	const struct stack_cache_set *set = set_of(cache, call_frame_sp(frame), frame->return_address);
	for (int way = 0; way < STACK_CACHE_WAYS && set->offsets[way]; way++) {
		struct cached_stack *stack = (void *)((char *)cache->sets + set->offsets[way]);
		if (stack != expected && starts_at(stack, frame) &&
		    (LIKELY(stack->readable_at == readable_losses) || is_still_readable(stack)) &&
		    passes_checks(stack, frame))
			return cache->latest = cache->latest->successor = stack;
	}
	return NULL;
}

const struct cached_stack *stack_cache_find(struct stack_cache *cache, const struct call_frame *frame)
{
	struct cached_stack *expected = cache->latest->successor;
	if (LIKELY(starts_at(expected, frame) && expected->readable_at == readable_losses &&
		   passes_checks(expected, frame)))
		return cache->latest = expected;
	return search(cache, frame);
}

/* The first busy threads of a process get large caches, and the later ones get less. */
static bool allocate(struct stack_cache *cache)
{
	static _Atomic uint32_t count;
	uint32_t rank = count++;
	cache->bytes = rank < 2 ? 1 << 20 : rank < 8 ? 256 << 10 : rank < 32 ? 64 << 10 : 16 << 10;
	cache->sets = rank < 128 ? system_allocate_for_good(cache->bytes) : NULL;
	cache->set_mask = cache->bytes / BYTES_FOR_A_SET - 1;
	return cache->sets != NULL;
}

static void start_afresh(struct stack_cache *cache)
{
	cache->used_bytes = (cache->set_mask + 1) * sizeof *cache->sets;
	memset(cache->sets, 0, cache->used_bytes);
	cache->latest = NULL;
	cache->stack_count = 0;
}

static bool pack_checks(struct cached_stack *stack, const struct walk *walk, const struct walk_check *innermost)
{
	uintptr_t all_distances = 0;
	const struct walk_check *check = innermost;
	for (struct cached_checks *group = stack->groups; group != cached_stack_extra(stack); group++) {
		/* The outermost check is repeated to fill the last group. */
		for (int i = 0; i < CHECKS_AT_ONCE; i++, check -= check != walk->checks + 1) {
			uintptr_t distance = (uintptr_t)check->slot - stack->sp;
			all_distances |= distance;
			group->distances[i] = distance / sizeof distance;
			group->values[i] = check->value;
		}
	}
	return !(all_distances & ~(UINT16_MAX * sizeof all_distances));
}

const struct cached_stack *stack_cache_add(struct stack_cache *cache, const struct walk *walk, const void *extra,
					   size_t extra_bytes)
{
	if (cache->walk_count < WALKS_BEFORE_CACHING) {
		if (++cache->walk_count == WALKS_BEFORE_CACHING && (cache->sets || (!cache->bytes && allocate(cache))))
			start_afresh(cache);
		return NULL;
	}
	const struct walk_frame *first = &walk->known[walk->known_count];
	size_t groups_bytes =
		(first->last_check - walk->checks + CHECKS_AT_ONCE - 1) / CHECKS_AT_ONCE * sizeof(struct cached_checks);
	size_t bytes = sizeof(struct cached_stack) + groups_bytes + extra_bytes;
	/* The last test also refuses a stack that goes through Go. */
	if (!cache->sets || !walk->known_count || bytes > cache->bytes / 8 || walk->known_end - first->sp > UINT32_MAX)
		return NULL;
	if (cache->used_bytes + bytes > cache->bytes || cache->stack_count == WIRE_STACK_NUMBERS)
		start_afresh(cache);
	struct cached_stack *stack = (void *)((char *)cache->sets + cache->used_bytes);
	*stack = (struct cached_stack){ .sp = first->sp,
					.address = first->address,
					.needed_fp = first->needed_fp,
					.successor = stack,
					.span_bytes = walk->known_end - first->sp,
					.readable_at = readable_losses - 1,
					.number = cache->stack_count,
					.extra_bytes = extra_bytes,
					.groups_bytes = groups_bytes };
	if (!pack_checks(stack, walk, first->last_check))
		return NULL;
	if (extra_bytes)
		memcpy((char *)stack->groups + groups_bytes, extra, extra_bytes);
	struct stack_cache_set *set = set_of(cache, stack->sp, stack->address);
	for (int way = STACK_CACHE_WAYS - 1; way > 0; way--)
		set->offsets[way] = set->offsets[way - 1];
	set->offsets[0] = cache->used_bytes;
	cache->used_bytes += bytes;
	cache->stack_count++;
	if (cache->latest)
		cache->latest->successor = stack;
	return cache->latest = stack;
}

void stack_cache_clear(struct stack_cache *cache)
{
	if (cache->sets && cache->walk_count == WALKS_BEFORE_CACHING)
		system_discard(cache->sets, cache->bytes);
	cache->latest = NULL;
	cache->walk_count = 0;
}
