/* The test build of the library compares every stack with libunwind's, and reports on standard error at exit. The
 * linker puts this file between the recorder and the walker. */
#include "preload/unwind/walk.h"

#define UNW_LOCAL_ONLY
#include <errno.h>
#include <libunwind.h>
#include <stdio.h>
#include <unistd.h>

enum { OWN_FRAMES = 8, REPORTED_DIFFERENCES = 10 };

static _Atomic unsigned long verified_count, different_count;
static _Thread_local void *reference[OWN_FRAMES + WIRE_MAX_FRAMES];

static uintptr_t our_address(const struct walk *walk, size_t from_inside)
{
	return walk_frame_at(walk, walk->kept_count + walk->fresh_count - from_inside)->address;
}

static bool returns_from_signal(struct walk *walk, uintptr_t address)
{
	return walk_learn_step(walk, address).kind == STEP_SIGNAL;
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

static void verify_stack(struct walk *walk, const struct call_frame *frame)
{
	int saved_errno = errno;
	void **theirs = reference;
	size_t their_count = unw_backtrace(reference, ARRAY_LENGTH(reference));
	for (; their_count && (uintptr_t)*theirs != frame->return_address; their_count--)
		theirs++;
	size_t our_count = walk->kept_count + walk->fresh_count;
	if (our_count && our_address(walk, our_count - 1) == WIRE_FRAME_CUT && their_count >= --our_count)
		their_count = our_count;
	size_t equal = count_equal(walk, our_count, theirs, their_count);
	verified_count++;
	if ((equal != our_count || equal != their_count) && different_count++ < REPORTED_DIFFERENCES) {
		char text[200];
		report(text, snprintf(text, sizeof text,
				      "stacks differ at frame %zu: ours has %zu (%#lx), libunwind's %zu (%p)\n", equal,
				      our_count, equal < our_count ? our_address(walk, equal) : 0, their_count,
				      equal < their_count ? theirs[equal] : NULL));
	}
	errno = saved_errno;
}

bool real_walk_stack(struct walk *walk, const struct call_frame *frame) __asm__("__real_walk_stack");
bool walk_and_verify(struct walk *walk, const struct call_frame *frame) __asm__("__wrap_walk_stack");

bool walk_and_verify(struct walk *walk, const struct call_frame *frame)
{
	if (!real_walk_stack(walk, frame))
		return false;
	/* libunwind maps memory while it holds its lock. */
	static _Thread_local bool is_verifying;
	if (!is_verifying) {
		is_verifying = true;
		verify_stack(walk, frame);
		is_verifying = false;
	}
	return true;
}

__attribute__((destructor)) static void report_totals(void)
{
	char text[100];
	report(text, snprintf(text, sizeof text, "verified %lu stacks, %lu differ\n", verified_count, different_count));
}
