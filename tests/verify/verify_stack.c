/* The test build of the library compares every stack with libunwind's, and reports on standard error at exit. The
 * linker puts this file between the recorder and the walker. */
#include "preload/platform/system.h"
#include "preload/unwind/libunwind.h"
#include "tests/verify/verify_guess.h"

#define UNW_LOCAL_ONLY
#include <errno.h>
#include <libunwind.h>
#include <stdio.h>
#include <unistd.h>

enum { OWN_FRAMES = 8, REPORTED_DIFFERENCES = 10 };

static _Atomic unsigned long verified_count, different_count, recognised_count;
/* libunwind maps memory while it holds its lock. */
static _Thread_local bool is_verifying;
/* Of libunwind's stack at the latest walk, and at the walk that gave each number. */
static _Thread_local uint64_t walked_hash, *numbered_hashes;
static _Thread_local void *reference[OWN_FRAMES + WIRE_MAX_FRAMES];

static uintptr_t our_address(const struct walk *walk, size_t from_inside)
{
	return walk_frame_at(walk, walk->kept_count + walk->fresh_count - from_inside)->address;
}

static bool returns_from_signal(struct walk *walk, uintptr_t address)
{
	return walk_learn_step(walk, address).type == STEP_SIGNAL;
}

/* Returns the number of frames, from the inside, on which both agree. */
static size_t count_equal(struct walk *walk, size_t our_count, void **theirs, size_t their_count)
{
	size_t i = 0;
	for (; i < our_count && i < their_count; i++) {
		uintptr_t ours = our_address(walk, i);
		if (ours != (uintptr_t)theirs[i] &&
		    !(i && ours == (uintptr_t)theirs[i] + 1 && returns_from_signal(walk, our_address(walk, i - 1))))
			break;
	}
	return i;
}

static void report(const char *text, int length)
{
	UNUSED ssize_t written = write(STDERR_FILENO, text, length);
}

static size_t step_through(void)
{
	unw_context_t context;
	unw_cursor_t cursor;
	size_t count = 0;
	if (unw_getcontext(&context) == 0 && unw_init_local(&cursor, &context) == 0)
		while (count < ARRAY_LENGTH(reference) && unw_step(&cursor) > 0)
			unw_get_reg(&cursor, UNW_REG_IP, (unw_word_t *)&reference[count++]);
	return count;
}

static void **ask_libunwind(const struct call_frame *frame, bool by_steps, size_t *count, uint64_t *hash)
{
	int saved_errno = errno;
	void **theirs = reference;
	is_verifying = true;
	*count = by_steps ? step_through() : (size_t)unw_backtrace(reference, ARRAY_LENGTH(reference));
	libunwind_align_addresses(reference, *count);
	is_verifying = false;
	for (; *count && (uintptr_t)*theirs != frame->return_address; --*count)
		theirs++;
	*hash = 0;
	for (size_t i = 0; i < *count; i++)
		*hash = (*hash ^ *hash >> 31 ^ (uintptr_t)theirs[i]) * 0x9e3779b97f4a7c15;
	errno = saved_errno;
	return theirs;
}

static void verify_stack(struct walk *walk, const struct call_frame *frame)
{
	size_t their_count;
	void **theirs =
		ask_libunwind(frame, MACHINE_LIBUNWIND_IS_FRAGILE && !walk->known_count, &their_count, &walked_hash);
	size_t our_count = walk->kept_count + walk->fresh_count;
	if (our_count && our_address(walk, our_count - 1) == WIRE_FRAME_CUT && their_count >= --our_count)
		their_count = our_count;
	size_t equal = count_equal(walk, our_count, theirs, their_count);
	if (MACHINE_LIBUNWIND_IS_FRAGILE && equal &&
	    walk_learn_step(walk, our_address(walk, equal - 1)).type == STEP_GUESS)
		our_count = their_count = equal;
	verified_count++;
	if ((equal != our_count || equal != their_count) && different_count++ < REPORTED_DIFFERENCES) {
		char text[200];
		report(text, snprintf(text, sizeof text,
				      "stacks differ at frame %zu: ours has %zu (%#lx), libunwind's %zu (%p)\n", equal,
				      our_count, equal < our_count ? our_address(walk, equal) : 0, their_count,
				      equal < their_count ? theirs[equal] : NULL));
	}
}

bool real_walk_stack(struct walk *walk, const struct call_frame *frame) __asm__("__real_walk_stack");
bool walk_and_verify(struct walk *walk, const struct call_frame *frame) __asm__("__wrap_walk_stack");

bool walk_and_verify(struct walk *walk, const struct call_frame *frame)
{
	if (!real_walk_stack(walk, frame))
		return false;
	if (!is_verifying)
		verify_stack(walk, frame);
	return true;
}

__typeof__(stack_cache_add) real_add __asm__("__real_stack_cache_add"), add_and_note __asm__("__wrap_stack_cache_add");
__typeof__(stack_cache_search) real_search __asm__("__real_stack_cache_search"), search_and_verify
	__asm__("__wrap_stack_cache_search");

struct cached_stack *add_and_note(struct stack_cache *cache, const struct walk *walk, size_t room_bytes)
{
	struct cached_stack *stack = real_add(cache, walk, room_bytes);
	if (stack && !numbered_hashes)
		numbered_hashes = system_allocate(WIRE_STACK_NUMBERS * sizeof *numbered_hashes);
	if (stack)
		numbered_hashes[stack->number] = walked_hash;
	return stack;
}

const struct cached_stack *verify_recognised(const struct cached_stack *stack, const struct call_frame *frame)
{
	static const char text[] = "a stack was taken for another that has a number\n";
	size_t count;
	uint64_t hash;
	if (!stack || is_verifying)
		return stack;
	ask_libunwind(frame, false, &count, &hash);
	verified_count++;
	recognised_count++;
	if (hash != numbered_hashes[stack->number] && different_count++ < REPORTED_DIFFERENCES)
		report(text, sizeof text - 1);
	return stack;
}

__attribute__((destructor)) static void report_totals(void)
{
	char text[100];
	report(text, snprintf(text, sizeof text, "verified %lu stacks, %lu differ, %lu were recognised whole\n",
			      verified_count, different_count, recognised_count));
}

const struct cached_stack *search_and_verify(struct stack_cache *cache, const struct call_frame *frame)
{
	return verify_recognised(real_search(cache, frame), frame);
}
