#include "preload/unwind/stack_cache.h"

#include "preload/platform/system.h"

enum {
	WALKS_BEFORE_CACHING = 200,
	CHECKS_AT_ONCE = STACK_CACHE_CHECKS_AT_ONCE,
	BYTES_FOR_A_LINK = 128,
	BYTES_FOR_A_GUESS = 256,
	CHOOSY_SHARE = 8,
	MOST_TRIES = 32,
	/* In the time that a walk takes for a frame: what a hit saves beyond the frames, and what a miss wastes. */
	HIT_SAVES = 2,
	MISS_WASTES = 20,
	/* A rest lasts for so many times the misses that led to it. */
	REST_FACTOR = 32,
	LARGEST_BYTES = 1 << 20,
};

/* As far as a check's distance reaches. */
#define LARGEST_SPAN_BYTES (UINT16_MAX * sizeof(uintptr_t))

_Static_assert(LARGEST_BYTES / BYTES_FOR_A_LINK <= WIRE_STACK_NUMBERS, "every stack has a number");
_Static_assert(3 * WIRE_MAX_FRAMES * sizeof(uint64_t) <= UINT16_MAX, "shared_bytes can count all checks");

struct stack_cache_link {
	uint32_t key, offset;
};

#define NO_STACK ((struct cached_stack *)&no_stacks.stack)

static const union {
	struct stack_cache_memory memory;
	struct cached_stack stack;
} no_stacks = { .stack.next = NO_STACK };

ALWAYS_INLINE struct stack_cache_link *links_of(const struct stack_cache *cache)
{
	return (struct stack_cache_link *)&cache->memory->guesses[cache->guess_mask + 1];
}

/* Two keys may clash, which costs only time: a stack is taken on its checks alone. */
ALWAYS_INLINE uint32_t key_of(uintptr_t place, uintptr_t value)
{
	return (place ^ value << 17) * 0x9e3779b97f4a7c15 >> 32;
}

/* The link with this key, or the empty one where it would go. */
ALWAYS_INLINE struct stack_cache_link *find_link(const struct stack_cache *cache, uint32_t key)
{
	for (uint32_t index = key >> 16;; index++) {
		struct stack_cache_link *link = &links_of(cache)[index & cache->link_mask];
		if (link->key == key || !link->offset)
			return link;
	}
}

ALWAYS_INLINE void make_latest(struct stack_cache *cache, struct cached_stack *stack, uint32_t offset)
{
	*stack_cache_find_guess(cache, stack->sp, stack->address) = offset;
	if (LIKELY(cache->latest != NO_STACK))
		cache->latest->next = stack;
	cache->latest = stack;
}

static NOINLINE bool is_still_readable(struct cached_stack *stack)
{
	uint32_t losses = readable_losses;
	if (!readable_span(stack->sp, stack->sp + stack->span_bytes))
		return false;
	stack->readable_at = losses;
	return true;
}

/* Where the tree goes on after a failed check. Other stacks may have anything in place of a frame pointer, so only what
 * stands in place of a return address tells them apart. */
ALWAYS_INLINE uint32_t key_after(const struct cached_stack *stack, uint32_t offset, uint64_t check)
{
	size_t distance = cached_check_distance(check);
	bool is_frame_pointer = cached_check_value(check) - stack->sp < stack->span_bytes;
	return key_of(distance << 32 | offset, is_frame_pointer ? 0 : ((const uintptr_t *)stack->sp)[distance]);
}

/* Any stray value stands for all, so 0 does for one that is too large for a check. */
static uintptr_t storable_stray_fp(uintptr_t fp)
{
	return cached_check_value(cached_check(fp, 0)) == fp ? fp : 0;
}

/* Goes on with cached_stack_run_checks() where the check of the stray frame pointer has failed. It keeps the new
 * value, so that the first try succeeds while that lasts. */
static NOINLINE int adopt_stray_slot(struct cached_stack *stack, const struct cached_checks **group, int failed)
{
	const uintptr_t *slots = (const uintptr_t *)stack->sp;
	uintptr_t fp = slots[stack->stray_distance];
	if (!step_is_stray_fp(fp, stack->sp + stack->span_bytes))
		return failed;
	for (; *group != stack->groups_end; ++*group, failed = 0) {
		for (uint64_t *checks = stack->groups[*group - stack->groups].checks; failed < CHECKS_AT_ONCE;
		     failed++) {
			size_t distance = cached_check_distance(checks[failed]);
			if (distance == stack->stray_distance)
				checks[failed] = cached_check(storable_stray_fp(fp), distance);
			else if (!cached_check_passes(checks[failed], &slots[distance]))
				return failed;
		}
	}
	return STACK_CACHE_ALL_PASS;
}

/* A stack that is of no more use is replaced by the one that is walked next. */
const struct cached_stack *stack_cache_search(struct stack_cache *cache, const struct call_frame *frame)
{
	uintptr_t sp = call_frame_sp(frame);
	uint32_t key = key_of(sp, frame->return_address), parent_offset = 0, passed_bytes = 0;
	for (uint32_t tries = 0, offset; (offset = find_link(cache, key)->offset); parent_offset = offset) {
		struct cached_stack *stack = stack_cache_at(cache, offset);
		if (UNLIKELY(stack->sp != sp || stack->address != frame->return_address ||
			     stack->parent_offset != parent_offset || ++tries > MOST_TRIES))
			break;
		if (UNLIKELY(!cached_stack_starts_at(stack, frame, frame->return_address))) {
			key = key_of(offset, 1);
			passed_bytes = 0;
			continue;
		}
		if (UNLIKELY(stack->readable_at != readable_losses) && !is_still_readable(stack))
			break;
		const struct cached_checks *group =
			(const void *)((const char *)stack->groups + MIN(passed_bytes, (uint32_t)stack->shared_bytes));
		int failed = cached_stack_run_checks(stack, (const uintptr_t *)sp, &group);
		if (failed != STACK_CACHE_ALL_PASS &&
		    UNLIKELY(cached_check_distance(group->checks[failed]) == stack->stray_distance))
			failed = adopt_stray_slot(stack, &group, failed);
		if (failed == STACK_CACHE_ALL_PASS) {
			cache->reused_count += !stack->is_reused;
			stack->is_reused = true;
			cache->hit_count++;
			make_latest(cache, stack, offset);
			return stack;
		}
		key = key_after(stack, offset, group->checks[failed]);
		passed_bytes = (const char *)group - (const char *)stack->groups;
	}
	cache->vacant_key = key;
	cache->vacant_parent_offset = parent_offset;
	return NULL;
}

/* The first busy threads of a process get large caches, and the later ones get less. */
static bool allocate(struct stack_cache *cache)
{
	static _Atomic uint32_t count;
	uint32_t rank = count++;
	uint32_t bytes = rank < 2 ? LARGEST_BYTES : rank < 8 ? 256 << 10 : rank < 32 ? 64 << 10 : 16 << 10;
	void *memory = rank < 128 ? system_allocate_for_good(bytes) : NULL;
	if (!memory)
		return false;
	cache->mapping = memory;
	/* A signal handler may jump out of here, and stack_cache_clear() then goes by this field. */
	atomic_signal_fence(memory_order_release);
	cache->bytes = bytes;
	return true;
}

static void rest(struct stack_cache *cache, uint32_t walk_count)
{
	cache->latest = NO_STACK;
	cache->guess_mask = 0;
	cache->memory = (struct stack_cache_memory *)&no_stacks.memory;
	cache->skip_count = walk_count;
}

static void start_afresh(struct stack_cache *cache)
{
	cache->memory = cache->mapping;
	cache->guess_mask = cache->bytes / BYTES_FOR_A_GUESS - 1;
	cache->link_mask = cache->bytes / BYTES_FOR_A_LINK - 1;
	cache->used_bytes = (char *)&links_of(cache)[cache->link_mask + 1] - (char *)cache->memory;
	memset(cache->memory, 0, cache->used_bytes);
	cache->is_choosy = cache->reused_count < cache->stack_count / CHOOSY_SHARE;
	cache->latest = NO_STACK;
	cache->hit_count = cache->stack_count = cache->reused_count = cache->fresh_frame_count = 0;
	cache->vacant_parent_offset = 0;
}

/* Makes room for a stack, or else lets the cache rest. */
static bool make_room(struct stack_cache *cache, size_t bytes)
{
	if (cache->memory == cache->mapping) {
		if (cache->used_bytes + bytes <= cache->bytes && cache->stack_count <= cache->link_mask / 4 * 3)
			return true;
		uint32_t miss_count = cache->stack_count * (cache->is_choosy ? CHOOSY_SHARE : 1);
		uint32_t hit_saves = HIT_SAVES + cache->fresh_frame_count / MAX(cache->stack_count, 1);
		if (cache->hit_count * hit_saves < (uint64_t)miss_count * MISS_WASTES) {
			rest(cache, miss_count * REST_FACTOR);
			return false;
		}
	}
	start_afresh(cache);
	return true;
}

static bool pack_checks(struct cached_stack *stack, const struct walk *walk, const struct word_check *innermost)
{
	const struct word_check *stray = NULL;
	stack->needed_fp_is_stray = walk_find_stray_fp(walk, &stray) && !stray;
	stack->stray_distance = stray ? stray->slot - (const uintptr_t *)stack->sp : UINT16_MAX;
	uintptr_t all_distances = 0, all_values = 0, sp = stack->sp;
	uint64_t *packed = (uint64_t *)stack->groups;
	for (const struct word_check *check = innermost; check != walk->checks; check--) {
		uintptr_t distance = (uintptr_t)check->slot - sp;
		all_distances |= distance;
		uintptr_t value = check == stray ? storable_stray_fp(check->value) : check->value;
		all_values |= value;
		*packed++ = cached_check(value, distance / sizeof distance);
	}
	/* The outermost check is repeated to fill the last group. */
	for (; packed != cached_stack_extra(stack); packed++)
		*packed = packed[-1];
	return !(all_distances & ~LARGEST_SPAN_BYTES) && cached_check_passes(cached_check(all_values, 0), &all_values);
}

/* The check of a stray frame pointer changes, so that it has passed says nothing about another stack's. */
static bool may_share(const struct cached_stack *parent, const struct cached_stack *stack, size_t group)
{
	for (int i = 0; i < CHECKS_AT_ONCE; i++) {
		uint64_t check = parent->groups[group].checks[i];
		if (check != stack->groups[group].checks[i] || cached_check_distance(check) == parent->stray_distance)
			return false;
	}
	return true;
}

static void add_to_tree(struct stack_cache *cache, struct cached_stack *stack)
{
	uint32_t key = key_of(stack->sp, stack->address);
	const struct cached_stack *parent = stack_cache_at(cache, cache->vacant_parent_offset);
	/* Not every walk follows a search. */
	if (cache->vacant_parent_offset && parent->sp == stack->sp && parent->address == stack->address) {
		key = cache->vacant_key;
		stack->parent_offset = cache->vacant_parent_offset;
		size_t shared = 0, most = MIN(stack->groups_end - stack->groups, parent->groups_end - parent->groups);
		while (shared < most && may_share(parent, stack, shared))
			shared++;
		stack->shared_bytes = shared * sizeof *stack->groups;
	}
	*find_link(cache, key) = (struct stack_cache_link){ key, cache->used_bytes };
}

struct cached_stack *stack_cache_add(struct stack_cache *cache, const struct walk *walk, size_t room_bytes)
{
	if (!cache->bytes && !allocate(cache)) {
		rest(cache, UINT32_MAX);
		return NULL;
	}
	const struct walk_frame *first = &walk->known[walk->known_count];
	size_t groups_bytes =
		(first->last_check - walk->checks + CHECKS_AT_ONCE - 1) / CHECKS_AT_ONCE * sizeof(struct cached_checks);
	size_t bytes = sizeof(struct cached_stack) + groups_bytes;
	/* The last test also refuses a stack that goes through Go. */
	if (!walk->known_count || bytes > cache->bytes / 8 || room_bytes > cache->bytes / 2 ||
	    walk->known_end - first->sp > LARGEST_SPAN_BYTES || !make_room(cache, bytes + room_bytes))
		return NULL;
	struct cached_stack *stack = stack_cache_at(cache, cache->used_bytes);
	*stack = (struct cached_stack){ .sp = first->sp,
					.address = first->address,
					.next = NO_STACK,
					.needed_fp = first->needed_fp,
					.span_bytes = walk->known_end - first->sp,
					.readable_at = readable_losses - 1,
					.number = cache->stack_count,
					.groups_end = stack->groups + groups_bytes / sizeof *stack->groups };
	if (!pack_checks(stack, walk, first->last_check))
		return NULL;
	add_to_tree(cache, stack);
	make_latest(cache, stack, cache->used_bytes);
	cache->used_bytes += bytes;
	cache->stack_count++;
	cache->fresh_frame_count += walk->fresh_count;
	cache->skip_count = cache->is_choosy ? CHOOSY_SHARE - 1 : 0;
	return stack;
}

void *stack_cache_take_extra(struct stack_cache *cache, struct cached_stack *stack, size_t bytes)
{
	void *extra = (char *)cache->memory + cache->used_bytes;
	stack->has_extra = true;
	cache->used_bytes += bytes;
	return extra;
}

void stack_cache_clear(struct stack_cache *cache)
{
	rest(cache, WALKS_BEFORE_CACHING);
	if (cache->used_bytes)
		system_discard(cache->mapping, cache->bytes);
	cache->stack_count = cache->used_bytes = 0;
}

void stack_cache_unmap(struct stack_cache *cache)
{
	stack_cache_clear(cache);
	if (cache->bytes)
		system_deallocate(cache->mapping, cache->bytes);
	cache->mapping = NULL;
	cache->bytes = 0;
}
