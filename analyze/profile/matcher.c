#include "analyze/profile/matcher.h"

#include <stdlib.h>

struct matcher matcher_make(const struct profile *profile, frame_test *test, void *context)
{
	return (struct matcher){ profile, test, context,
				 .by_frame = must_calloc(profile->frames.count, sizeof(uint32_t)) };
}

void matcher_deinit(struct matcher *matcher)
{
	free(matcher->by_frame);
	packed_array_deinit(&matcher->by_stack);
}

static uint32_t test_frame(struct matcher *matcher, uint32_t frame)
{
	const struct frame *tested = &matcher->profile->frames.items[frame];
	if (!matcher->by_frame[frame])
		matcher->by_frame[frame] = (tested->is_process ? 0 : matcher->test(tested, matcher->context)) + 1;
	return matcher->by_frame[frame] - 1;
}

void matcher_find_all(struct matcher *matcher)
{
	const struct profile *profile = matcher->profile;
	bool any_matches = false;
	for (size_t frame = 0; frame < profile->frames.count; frame++)
		any_matches |= test_frame(matcher, frame) != 0;
	for (size_t id = 1; any_matches && id < profile->stacks.count; id++) {
		const struct stack *node = &profile->stacks.items[id];
		int64_t result =
			matcher->by_frame[node->frame] - 1 ?: packed_array_get(&matcher->by_stack, node->parent);
		if (result)
			packed_array_set(&matcher->by_stack, id, result);
	}
	matcher->knows_all = true;
}

uint32_t matcher_walk(struct matcher *matcher, uint32_t stack)
{
	const struct stack *stacks = matcher->profile->stacks.items;
	uint32_t result = 0, end = stack;
	for (; end && !result; end = stacks[end].parent) {
		uint32_t known = packed_array_get(&matcher->by_stack, end);
		if (known) {
			result = known - 1;
			break;
		}
		result = test_frame(matcher, stacks[end].frame);
	}
	for (uint32_t node = stack; node != end; node = stacks[node].parent)
		packed_array_set(&matcher->by_stack, node, result + 1);
	return result;
}
