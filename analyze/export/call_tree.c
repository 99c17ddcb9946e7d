/* The tree grows best-first. Each node owns a run of the stacks, and sorts it by the next frame when it joins the
 * tree, so the work follows the nodes that are kept and not the full tree. */
#include "analyze/export/call_tree.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"

/* A run of stacks that could become a node. */
struct branch {
	double share;
	uint32_t first, count, parent, frame, depth;
	bool is_largest; /* It has the most stacks of its parent's children. */
};

/* Skew-binary jump pointers: they find a stack's ancestor at any depth in logarithmic time. */
struct ancestry {
	uint32_t depth, jump;
};

struct builder {
	const struct profile *profile;
	const struct call_tree_shape *shape;
	struct call_tree tree;
	struct call_stack *stacks, *spare_stacks;
	double share_per_unit[COST_CHOICES];
	uint32_t *node_frames;     /* By frame: the frame that names its node. */
	struct ancestry *ancestry; /* By stack; only top-down. */
	ARRAY(struct branch) heap; /* Largest share first. */
	/* By node: its largest child's, found by taking the others away, so that a deep tree is not summed at each
	 * level. */
	ARRAY(struct call_sums) largest_sums;

	/* Used while one branch is split. Group 0 holds the stacks that end there. */
	ARRAY(struct branch) groups;
	uint32_t *frame_groups, *stack_groups;
};

void call_tree_deinit(struct call_tree *tree)
{
	free(tree->nodes.items);
}

static void builder_deinit(struct builder *builder)
{
	free(builder->spare_stacks);
	free(builder->node_frames);
	free(builder->ancestry);
	free(builder->heap.items);
	free(builder->largest_sums.items);
	free(builder->groups.items);
	free(builder->frame_groups);
	free(builder->stack_groups);
}

static uint32_t *choose_node_frames(const struct profile *profile, bool by_function)
{
	uint32_t *chosen = must_calloc(profile->frames.count, sizeof *chosen);
	AUTO(string_table_deinit) struct string_table functions = { 0 };
	AUTO_FREE uint32_t *first_frames = must_calloc(profile->frames.count + 1, sizeof *first_frames);
	for (uint32_t index = 0; index < profile->frames.count; index++) {
		chosen[index] = index;
		if (!by_function)
			continue;
		const struct frame *frame = &profile->frames.items[index];
		const char *interned[] = { frame->function, frame->file, frame->module };
		uint32_t *first =
			&first_frames[string_table_intern(&functions, (const char *)interned, sizeof interned)];
		if (!*first)
			*first = index + 1;
		chosen[index] = *first - 1;
	}
	return chosen;
}

static struct ancestry *trace_ancestry(const struct profile *profile)
{
	struct ancestry *all = must_calloc(profile->stacks.count + 1, sizeof *all);
	for (size_t stack = 1; stack < profile->stacks.count; stack++) {
		uint32_t parent = profile->stacks.items[stack].parent;
		struct ancestry near = all[parent], far = all[near.jump];
		bool equal_jumps = near.depth - far.depth == far.depth - all[far.jump].depth;
		all[stack] = (struct ancestry){ near.depth + 1, equal_jumps ? far.jump : parent };
	}
	return all;
}

/* The profile's node for the stack's frame at this depth of the tree, or 0 past its end. Bottom-up, it consumes it. */
static uint32_t take_step(const struct builder *builder, struct call_stack *item, uint32_t depth)
{
	const struct stack *stacks = builder->profile->stacks.items;
	const struct ancestry *ancestry = builder->ancestry;
	uint32_t stack = item->stack;
	if (!ancestry) {
		item->stack = stack ? stacks[stack].parent : 0;
		return stack;
	}
	if (ancestry[stack].depth < depth)
		return 0;
	while (ancestry[stack].depth > depth)
		stack = ancestry[ancestry[stack].jump].depth >= depth ? ancestry[stack].jump : stacks[stack].parent;
	return stack;
}

static void add_sums(struct call_sums *sums, const struct call_stack *stacks, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		for (int cost = 0; cost < COST_CHOICES; cost++) {
			sums->gains[cost] += MAX(stacks[i].costs[cost], 0);
			sums->losses[cost] -= MIN(stacks[i].costs[cost], 0);
		}
	}
}

static double share_of(const struct builder *builder, struct call_sums sums)
{
	double share = 0;
	for (int cost = 0; cost < COST_CHOICES; cost++) {
		double width = (double)sums.gains[cost] + (double)sums.losses[cost];
		share = MAX(share, width * builder->share_per_unit[cost]);
	}
	return share;
}

static void push_branch(struct builder *builder, const struct branch *branch)
{
	ARRAY_RESERVE(&builder->heap, builder->heap.count + 1);
	size_t slot = builder->heap.count++;
	struct branch *heap = builder->heap.items;
	for (; slot && heap[(slot - 1) / 2].share < branch->share; slot = (slot - 1) / 2)
		heap[slot] = heap[(slot - 1) / 2];
	heap[slot] = *branch;
}

static struct branch pop_branch(struct builder *builder)
{
	struct branch *heap = builder->heap.items;
	size_t count = --builder->heap.count, slot = 0;
	struct branch top = heap[0], last = heap[count];
	for (size_t child = 1; child < count; slot = child, child = 2 * slot + 1) {
		child += child + 1 < count && heap[child + 1].share > heap[child].share;
		if (heap[child].share <= last.share)
			break;
		heap[slot] = heap[child];
	}
	heap[slot] = last;
	return top;
}

/* Fills `groups` with the counts of the branch's stacks by their next frame, and `stack_groups` with each one's. */
static void group_stacks(struct builder *builder, const struct branch *branch)
{
	builder->groups.count = 0;
	*ARRAY_APPEND(&builder->groups) = (struct branch){ 0 };
	for (uint32_t i = 0; i < branch->count; i++) {
		uint32_t step = take_step(builder, &builder->stacks[branch->first + i], branch->depth + 1), group = 0;
		if (step) {
			uint32_t frame = builder->node_frames[builder->profile->stacks.items[step].frame];
			if (!builder->frame_groups[frame]) {
				builder->frame_groups[frame] = builder->groups.count;
				*ARRAY_APPEND(&builder->groups) = (struct branch){ .frame = frame };
			}
			group = builder->frame_groups[frame];
		}
		builder->stack_groups[i] = group;
		builder->groups.items[group].count++;
	}
}

/* A counting sort of the branch's stacks, which also sets where each group starts. */
static void sort_by_group(struct builder *builder, const struct branch *branch)
{
	struct branch *groups = builder->groups.items;
	if (groups[builder->groups.count - 1].count == branch->count) {
		groups[builder->groups.count - 1].first = branch->first;
		return;
	}
	uint32_t end = branch->first;
	for (size_t group = 0; group < builder->groups.count; group++)
		groups[group].first = end += groups[group].count;
	memcpy(builder->spare_stacks, builder->stacks + branch->first, branch->count * sizeof *builder->stacks);
	for (uint32_t i = branch->count; i-- > 0;)
		builder->stacks[--groups[builder->stack_groups[i]].first] = builder->spare_stacks[i];
}

static struct call_sums sums_of(const struct builder *builder, const struct branch *branch)
{
	if (branch->is_largest)
		return builder->largest_sums.items[branch->parent];
	struct call_sums sums = { 0 };
	add_sums(&sums, builder->stacks + branch->first, branch->count);
	return sums;
}

static void sum_largest_group(struct builder *builder, const struct branch *branch, struct call_sums sums)
{
	struct branch *largest = builder->groups.items;
	for (size_t group = 1; group < builder->groups.count; group++)
		if (builder->groups.items[group].count > largest->count)
			largest = &builder->groups.items[group];
	largest->is_largest = true;
	uint32_t end = largest->first + largest->count;
	struct call_sums others = { 0 };
	add_sums(&others, builder->stacks + branch->first, largest->first - branch->first);
	add_sums(&others, builder->stacks + end, branch->first + branch->count - end);
	for (int cost = 0; cost < COST_CHOICES; cost++) {
		sums.gains[cost] -= others.gains[cost];
		sums.losses[cost] -= others.losses[cost];
	}
	*ARRAY_APPEND(&builder->largest_sums) = sums;
}

static void add_node(struct builder *builder, const struct branch *branch)
{
	uint32_t index = builder->tree.nodes.count;
	struct call_sums sums = sums_of(builder, branch);
	*ARRAY_APPEND(&builder->tree.nodes) =
		(struct call_node){ .parent = branch->parent, .frame = branch->frame, .sums = sums };

	group_stacks(builder, branch);
	sort_by_group(builder, branch);
	sum_largest_group(builder, branch, sums);
	for (size_t group = 1; group < builder->groups.count; group++) {
		struct branch child = builder->groups.items[group];
		builder->frame_groups[child.frame] = 0;
		child.parent = index;
		child.depth = branch->depth + 1;
		child.share =
			child.depth > builder->shape->depth_limit ? -1 : share_of(builder, sums_of(builder, &child));
		push_branch(builder, &child);
	}
}

static void merge_remaining_branches(struct builder *builder)
{
	struct call_tree *tree = &builder->tree;
	AUTO_FREE uint32_t *merged_children = must_calloc(tree->nodes.count, sizeof *merged_children);
	for (size_t i = 0; i < builder->heap.count; i++) {
		const struct branch *branch = &builder->heap.items[i];
		if (!merged_children[branch->parent]) {
			merged_children[branch->parent] = tree->nodes.count;
			*ARRAY_APPEND(&tree->nodes) = (struct call_node){ .parent = branch->parent };
		}
		struct call_node *node = &tree->nodes.items[merged_children[branch->parent]];
		node->merged_count++;
		add_sums(&node->sums, builder->stacks + branch->first, branch->count);
	}
	tree->merged_count = builder->heap.count;
}

struct call_tree call_tree_build(const struct profile *profile, struct call_stack *stacks, size_t count,
				 const struct call_tree_shape *shape)
{
	AUTO(builder_deinit) struct builder builder = { .profile = profile, .shape = shape, .stacks = stacks };
	builder.spare_stacks = must_calloc(count, sizeof *stacks);
	builder.stack_groups = must_calloc(count, sizeof *builder.stack_groups);
	builder.frame_groups = must_calloc(profile->frames.count, sizeof *builder.frame_groups);
	builder.node_frames = choose_node_frames(profile, shape->by_function);
	builder.ancestry = shape->bottom_up ? NULL : trace_ancestry(profile);

	struct call_sums total = { 0 };
	add_sums(&total, stacks, count);
	for (int cost = 0; cost < COST_CHOICES; cost++)
		builder.share_per_unit[cost] = 1 / MAX((double)total.gains[cost] + (double)total.losses[cost], 1);

	/* Rounding must not drop a node that lies exactly on the threshold. */
	double least_share = shape->least_share * (1 - 1e-12);
	add_node(&builder, &(struct branch){ .count = count });
	while (builder.heap.count && builder.tree.nodes.count < shape->node_limit &&
	       builder.heap.items[0].share >= least_share) {
		struct branch branch = pop_branch(&builder);
		add_node(&builder, &branch);
	}
	merge_remaining_branches(&builder);
	return builder.tree;
}
