#include "analyze/graph/queries/path_groups.h"

#include <string.h>

#include "analyze/graph/queries/labels.h"
#include "common/base/cleanup.h"

/* Past the first limit only the last step tells paths apart, which bounds the shapes that a long list can make. */
enum { SHAPE_STEP_LIMIT = 48, LONGEST_REPEAT = 4 };

/* A sequence of labels, as its last one and the shape before that. Shape 0 is empty. */
struct shape {
	uint64_t label;
	uint32_t before, steps;
	uint32_t group; /* Plus 1. */
};

struct shapes {
	ARRAY(struct shape) list;
	struct pair_map ids;
};

/* If the label completes a second round of the last few steps, the shape that ends with the first round; else 0. */
static uint32_t fold_repeat(const struct shapes *shapes, uint32_t shape, uint64_t label)
{
	uint64_t labels[2 * LONGEST_REPEAT] = { label };
	uint32_t ending_at[2 * LONGEST_REPEAT] = { 0 };
	for (size_t known = 1; known < ARRAY_LENGTH(labels) && shape;
	     known++, shape = shapes->list.items[shape].before) {
		labels[known] = shapes->list.items[shape].label;
		ending_at[known] = shape;
		size_t period = (known + 1) / 2;
		if (known % 2 && memcmp(labels, labels + period, period * sizeof *labels) == 0)
			return ending_at[period];
	}
	return 0;
}

static uint32_t extend(struct shapes *shapes, uint32_t shape, uint64_t label)
{
	if (shapes->list.items[shape].steps > SHAPE_STEP_LIMIT)
		shape = shapes->list.items[shape].before;
	uint32_t id = pair_map_get(&shapes->ids, label, shape);
	if (id)
		return id;
	id = fold_repeat(shapes, shape, label);
	if (!id) {
		struct shape added = { label, shape, shapes->list.items[shape].steps + 1, 0 };
		id = shapes->list.count;
		*ARRAY_APPEND(&shapes->list) = added;
	}
	pair_map_set(&shapes->ids, label, shape, id);
	return id;
}

static void add_member(struct path_groups *groups, struct shape *shape, uint32_t node, uint64_t bytes, uint32_t depth)
{
	if (!shape->group) {
		*ARRAY_APPEND(&groups->list) = (struct path_group){ .example = node };
		shape->group = groups->list.count;
	}
	struct path_group *group = &groups->list.items[shape->group - 1];
	group->count++;
	group->bytes += bytes;
	group->longest = MAX(group->longest, depth);
}

void path_groups_init(struct path_groups *groups, const struct graph *graph, const struct path_tree *tree,
		      const bool *selected)
{
	*groups = (struct path_groups){ 0 };
	AUTO_FREE bool *on_a_path = must_calloc(graph->nodes.count + 1, sizeof *on_a_path);
	AUTO_FREE uint32_t *shape_of = must_calloc(graph->nodes.count + 1, sizeof *shape_of);
	AUTO_FREE uint32_t *depth_of = must_calloc(graph->nodes.count + 1, sizeof *depth_of);
	memcpy(on_a_path, selected, graph->nodes.count);
	path_tree_mark_ancestors(tree, on_a_path);
	struct shapes shapes = { 0 };
	*ARRAY_APPEND(&shapes.list) = (struct shape){ 0 };
	for (size_t i = 0; i < tree->reached; i++) {
		uint32_t node = tree->order[i], parent = tree->parent[node];
		if (!on_a_path[node])
			continue;
		shape_of[node] = extend(&shapes, parent == NO_NODE ? 0 : shape_of[parent], node_label_key(graph, node));
		depth_of[node] = parent == NO_NODE ? 0 : depth_of[parent] + 1;
		if (selected[node])
			add_member(groups, &shapes.list.items[shape_of[node]], node, graph->nodes.items[node].bytes,
				   depth_of[node]);
	}
	free(shapes.list.items);
	pair_map_deinit(&shapes.ids);
}

void path_groups_deinit(struct path_groups *groups)
{
	free(groups->list.items);
	*groups = (struct path_groups){ 0 };
}
