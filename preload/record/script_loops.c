#include "preload/record/script_loops.h"

/* A hazard holds for all that is called from a frame, or else only until the loop is called again. */
enum { HAZARD_FOR_GOOD = 1, HAZARD_UNTIL_LOOP = 2 };

/* What the kernel puts on the stack for a signal is never smaller. */
enum { LEAST_SIGNAL_FRAME_BYTES = 1024 };

/* A handler without unwind tables can lead a walk astray, or past the signal's frame. Generated code is no handler. */
static bool may_hide_signal(const struct script_loops *loops, const struct walk_frame *frame, uintptr_t end)
{
	struct address_range module;
	/* The frames that libunwind gives have no size. */
	bool is_small = frame->sp != UINTPTR_MAX && end - frame->sp < LEAST_SIGNAL_FRAME_BYTES;
	return !(is_small && loops->is_whole) && libc_find_module(frame->address - 1, &module);
}

ALWAYS_INLINE uint8_t hazards_of(const struct script_loops *loops, const struct walk_frame *frame, uintptr_t end,
				 const struct runtime_landmarks *landmarks)
{
	bool for_good = address_range_holds(landmarks->teardown, frame->address - 1);
	bool until_loop = (frame->step.type == STEP_SIGNAL) | address_range_holds(landmarks->exit, frame->address - 1);
	if (UNLIKELY(frame->step.type == STEP_GUESS))
		until_loop |= may_hide_signal(loops, frame, end);
	return for_good * HAZARD_FOR_GOOD | until_loop * HAZARD_UNTIL_LOOP;
}

static void link_from(struct script_loops *loops, size_t first)
{
	loops->stored_count = MIN(loops->stored_count, first);
	for (struct script_loop *loop = &loops->items[first]; loop != &loops->items[loops->count]; loop++) {
		const struct script_loop *outer = loop->outer = loop == loops->items ? NULL : loop - 1;
		uint64_t callers = outer ? runtime_hash(outer->hash, (uint64_t)outer->address << 32 | loop->depth)
					 : runtime_hash(0, loop->depth);
		loop->hash = runtime_hash(callers, loop->end);
	}
}

/* Generated code counts too: a walk may end in it, short of the interpreter that called it. */
void script_loops_follow(struct script_loops *loops, const struct walk *walk, struct address_range code,
			 const struct runtime_landmarks *landmarks)
{
	size_t count = loops->count, depth = walk->kept_count;
	uintptr_t end = walk_frame_at(walk, depth)->sp;
	while (count && loops->items[count - 1].depth > depth)
		count--;
	size_t kept_count = count;
	/* A handler may call other functions of the interpreter's, which make no frames. */
	struct address_range loop_itself = landmarks->loop.start ? landmarks->loop : code;
	if (!depth && walk->fresh_count)
		loops->is_whole = walk->fresh[walk->fresh_count - 1].step.type == STEP_OUTERMOST;
	for (const struct walk_frame *frame = &walk->fresh[walk->fresh_count]; frame-- != walk->fresh;
	     end = frame->sp) {
		struct script_loop *loop = &loops->items[count];
		loop->end = end;
		loop->depth = ++depth;
		loop->address = frame->address;
		uint8_t ended = address_range_holds(loop_itself, frame->address) * HAZARD_UNTIL_LOOP;
		loops->hazards[depth] = (loops->hazards[depth - 1] & ~ended) | hazards_of(loops, frame, end, landmarks);
		count += address_range_holds(code, frame->address) | (frame->step.type == STEP_GUESS);
	}
	loops->depth = depth;
	loops->count = count;
	link_from(loops, kept_count);
}

void script_loops_narrow(struct script_loops *loops, const struct walk *walk, struct address_range code,
			 struct address_range module)
{
	size_t count = 0;
	for (size_t i = 0; i < loops->count; i++) {
		uintptr_t address = walk_frame_at(walk, loops->items[i].depth)->address;
		if (address_range_holds(code, address) || !address_range_holds(module, address))
			loops->items[count++] = loops->items[i];
	}
	loops->count = count;
	link_from(loops, 0);
}

const struct cached_stack *script_loops_add_to_cache(struct script_loops *loops, struct stack_cache *cache,
						     const struct walk *walk)
{
	struct cached_stack *stack = stack_cache_add(cache, walk, loops->count * sizeof *loops->items);
	/* The first stack of a cache has none before it to share with. */
	if (stack && !stack->number)
		loops->stored_count = 0;
	if (!stack || !script_loops_innermost(loops))
		return stack;
	/* The innermost comes first, and is never shared, so that it is found without a pointer. */
	size_t first = MIN(loops->stored_count, loops->count - 1);
	struct script_loop *copies = stack_cache_take_extra(cache, stack, (loops->count - first) * sizeof *copies);
	for (size_t i = first; i < loops->count; i++) {
		struct script_loop *copy = &copies[loops->count - 1 - i];
		*copy = loops->items[i];
		copy->outer = i ? loops->stored[i - 1] : NULL;
		loops->stored[i] = copy;
	}
	loops->stored_count = loops->count;
	return stack;
}
