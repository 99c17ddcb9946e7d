#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "analyze/export/call_tree.h"
#include "common/base/cleanup.h"

enum { FUNCTIONS = 5, STACKS = 400 };

static int64_t cost_of(uint32_t stack)
{
	return (int64_t)(stack * 7919 % 101) - 30;
}

/* A bushy tree with some long chains. */
static void fill_profile(struct profile *profile)
{
	for (int i = 0; i < FUNCTIONS; i++)
		*ARRAY_APPEND(&profile->frames) = (struct frame){ 0 };
	*ARRAY_APPEND(&profile->stacks) = (struct stack){ 0 };
	unsigned seed = 1;
	for (uint32_t stack = 1; stack <= STACKS; stack++) {
		uint32_t parent = rand_r(&seed) % 8 ? stack - 1 : rand_r(&seed) % stack;
		*ARRAY_APPEND(&profile->stacks) =
			(struct stack){ .frame = rand_r(&seed) % FUNCTIONS, .parent = parent };
	}
}

static size_t stack_path(const struct profile *profile, uint32_t stack, bool bottom_up, uint32_t *frames)
{
	size_t depth = 0;
	for (uint32_t node = stack; node; node = profile->stacks.items[node].parent)
		depth++;
	for (size_t i = 0; i < depth; i++, stack = profile->stacks.items[stack].parent)
		frames[bottom_up ? i : depth - 1 - i] = profile->stacks.items[stack].frame;
	return depth;
}

/* The child that has this frame, or else the merged one. */
static size_t find_child(const struct call_tree *tree, size_t parent, uint32_t frame)
{
	for (size_t i = parent + 1; i < tree->nodes.count; i++) {
		const struct call_node *node = &tree->nodes.items[i];
		if (node->parent == parent && (node->merged_count || node->frame == frame))
			return i;
	}
	fail_msg("node %zu has no child for frame %u", parent, frame);
	return 0;
}

/* Takes each stack's cost off the nodes along its path, which must leave nothing. */
static void assert_exact(const struct profile *profile, struct call_tree *tree, bool bottom_up)
{
	for (uint32_t stack = 1; stack <= STACKS; stack++) {
		uint32_t frames[STACKS];
		size_t depth = stack_path(profile, stack, bottom_up, frames);
		for (size_t index = 0, step = 0;; index = find_child(tree, index, frames[step++])) {
			struct call_node *node = &tree->nodes.items[index];
			node->sums.gains[0] -= MAX(cost_of(stack), 0);
			node->sums.losses[0] += MIN(cost_of(stack), 0);
			if (step == depth || node->merged_count)
				break;
		}
	}
	for (size_t i = 0; i < tree->nodes.count; i++) {
		assert_int_equal(tree->nodes.items[i].sums.gains[0], 0);
		assert_int_equal(tree->nodes.items[i].sums.losses[0], 0);
	}
}

static void check_shape(struct call_tree_shape shape, bool merges)
{
	AUTO(profile_deinit) struct profile profile = { 0 };
	fill_profile(&profile);
	for (int bottom_up = 0; bottom_up <= 1; bottom_up++) {
		struct call_stack stacks[STACKS];
		for (uint32_t stack = 1; stack <= STACKS; stack++)
			stacks[stack - 1] = (struct call_stack){ stack, { cost_of(stack) } };
		shape.bottom_up = bottom_up;
		AUTO(call_tree_deinit) struct call_tree tree = call_tree_build(&profile, stacks, STACKS, &shape);
		assert_int_equal(tree.merged_count > 0, merges);
		assert_true(tree.nodes.count / 2 <= shape.node_limit);
		assert_exact(&profile, &tree, bottom_up);
	}
}

static void whole_tree_is_exact(void **state UNUSED)
{
	check_shape((struct call_tree_shape){ .node_limit = SIZE_MAX, .depth_limit = SIZE_MAX }, false);
}

static void merged_trees_are_exact(void **state UNUSED)
{
	check_shape((struct call_tree_shape){ .node_limit = 40, .depth_limit = SIZE_MAX }, true);
	check_shape((struct call_tree_shape){ .node_limit = SIZE_MAX, .depth_limit = 3 }, true);
	check_shape((struct call_tree_shape){ .node_limit = SIZE_MAX, .depth_limit = SIZE_MAX, .least_share = 0.02 },
		    true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whole_tree_is_exact),
		cmocka_unit_test(merged_trees_are_exact),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
