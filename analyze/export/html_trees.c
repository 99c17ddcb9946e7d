/* The page's flame graphs. */
#include "analyze/export/call_tree.h"
#include "analyze/export/html_data.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

/* A browser slows on a graph with more rows. */
enum { TREE_DEPTH_LIMIT = 2000 };

static struct call_tree build_tree(const struct html_data *data, bool bottom_up)
{
	const struct profile *profile = data->profile;
	AUTO_FREE struct call_stack *stacks = must_calloc(profile->rows.count, sizeof *stacks);
	size_t count = 0;
	for (size_t index = 0; index < profile->rows.count; index++) {
		const struct row *row = &profile->rows.items[index];
		struct call_stack *stack = &stacks[count];
		bool has_cost = false;
		for (int cost = 0; cost < data->cost_count; cost++) {
			stack->costs[cost] = row_cost(profile, row, data->costs[cost]);
			has_cost |= stack->costs[cost] != 0;
		}
		stack->stack = bottom_up ? row->site_node : row->stack;
		count += has_cost;
	}
	struct call_tree_shape shape = { .bottom_up = bottom_up,
					 .by_function = true,
					 .node_limit = data->limits->tree_nodes,
					 .depth_limit = TREE_DEPTH_LIMIT };
	return call_tree_build(profile, stacks, count, &shape);
}

static int64_t node_frame(struct html_data *data, const struct call_node *node)
{
	if (node->merged_count)
		return -(int64_t)node->merged_count;
	struct frame function = data->profile->frames.items[node->frame];
	function.line = 0;
	return html_data_frame(data, &function);
}

static void write_sums(struct html_data *data, const struct call_tree *tree, bool losses)
{
	const struct call_node *nodes = tree->nodes.items;
	for (int cost = 0; cost < data->cost_count; cost++) {
		fputs(cost ? ",[" : "[", data->out);
		size_t count = losses && !nodes[0].sums.losses[cost] ? 0 : tree->nodes.count;
		for (size_t i = 0; i < count; i++)
			html_data_write_element(data, i, (losses ? nodes[i].sums.losses : nodes[i].sums.gains)[cost]);
		putc(']', data->out);
	}
}

static void write_tree(struct html_data *data, bool bottom_up)
{
	AUTO(call_tree_deinit) struct call_tree tree = build_tree(data, bottom_up);
	fprintf(data->out, "\"%s\":{\"parents\":[", bottom_up ? "bottomUp" : "topDown");
	for (size_t i = 0; i < tree.nodes.count; i++)
		html_data_write_element(data, i, tree.nodes.items[i].parent);
	fputs("],\"frames\":[0", data->out);
	for (size_t i = 1; i < tree.nodes.count; i++)
		html_data_write_element(data, i, node_frame(data, &tree.nodes.items[i]));
	fputs("],\"gains\":[", data->out);
	write_sums(data, &tree, false);
	fputs("],\"losses\":[", data->out);
	write_sums(data, &tree, true);
	fputs("]},\n", data->out);

	if (tree.merged_count)
		html_data_note_merged(
			data,
			"The %s flame graph merges %s of its smallest or deepest branches into striped boxes. Every box's figure is exact.",
			bottom_up ? "bottom-up" : "top-down", format_count(tree.merged_count).text);
}

void html_write_trees(struct html_data *data)
{
	write_tree(data, false);
	write_tree(data, true);
}
