/* Finds the stacks that hold a frame which passes a test. It tests each frame and visits each node only once. */
#pragma once

#include "analyze/profile/profile.h"

/* Returns 0, or a number that says what the frame matches. */
typedef uint32_t frame_test(const struct frame *frame, void *context);

struct matcher {
	const struct profile *profile;
	frame_test *test;
	void *context;
	/* The result plus 1, once known. */
	uint32_t *by_frame;
	struct packed_array by_stack;
	bool knows_all; /* Then `by_stack` has the results themselves. */
};

/* The profile must gain no frames or stacks while the matcher lives. */
struct matcher matcher_make(const struct profile *profile, frame_test *test, void *context);
void matcher_deinit(struct matcher *matcher);

/* For a new matcher that will be asked about most stacks: one pass over all of them is faster than a walk from each. */
void matcher_find_all(struct matcher *matcher);

/* For matcher_find(). */
uint32_t matcher_walk(struct matcher *matcher, uint32_t stack);

/* The result for the innermost frame that matches, or 0. */
static inline uint32_t matcher_find(struct matcher *matcher, uint32_t stack)
{
	return matcher->knows_all ? packed_array_get(&matcher->by_stack, stack) : matcher_walk(matcher, stack);
}
