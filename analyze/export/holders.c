#include "analyze/export/holders.h"

#include <string.h>

#include "analyze/graph/queries/labels.h"
#include "analyze/graph/queries/leaders.h"
#include "analyze/graph/queries/path_groups.h"
#include "analyze/graph/sources/load.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

/* Each site takes a pass over the graph. A graph keeps fewer frames of a stack than FRAMES_COMPARED. */
enum { MOST_SITES = 500, FEWEST_SITES = 10, NODE_VISITS = 200 * 1000 * 1000 };
enum { PATHS_PER_SITE = 3, STEPS_AT_EACH_END = 6, FRAMES_COMPARED = 32 };

#define NO_SITE UINT32_MAX

struct finder_node {
	uint32_t site;        /* Of all the stacks through it, or NO_SITE if they differ. */
	uint32_t ending_site; /* Of the stack that ends here, or NO_SITE. */
};

/* The profile's stacks with live blocks, as a tree of texts from the innermost frame outwards. Node 0 is the root. */
struct site_finder {
	struct string_table texts;
	struct pair_map children;
	ARRAY(struct finder_node) nodes;
};

static void site_finder_deinit(struct site_finder *finder)
{
	string_table_deinit(&finder->texts);
	pair_map_deinit(&finder->children);
	free(finder->nodes.items);
}

static void add_stack(struct site_finder *finder, const struct profile *profile, const struct row *row,
		      uint32_t *text_of_frame)
{
	uint32_t node = 0, stack = row->stack;
	for (int depth = 0; stack && depth < FRAMES_COMPARED; depth++, stack = profile->stacks.items[stack].parent) {
		uint32_t *text = &text_of_frame[profile->stacks.items[stack].frame];
		if (!*text) {
			const struct frame *frame = profile_stack_frame(profile, stack);
			AUTO_FREE char *described = frame_describe(frame, frame->function);
			*text = string_table_intern(&finder->texts, described, strlen(described));
		}
		uint32_t child = pair_map_get(&finder->children, node, *text);
		if (!child) {
			pair_map_set(&finder->children, node, *text, child = finder->nodes.count);
			*ARRAY_APPEND(&finder->nodes) = (struct finder_node){ row->site, NO_SITE };
		}
		node = child;
		if (finder->nodes.items[node].site != row->site)
			finder->nodes.items[node].site = NO_SITE;
	}
	if (!stack)
		finder->nodes.items[node].ending_site = row->site;
}

/* A profile's stacks end at main, and a graph's go on into the start-up code or are cut short. */
static uint32_t find_site(const struct site_finder *finder, const char *stack)
{
	uint32_t node = 0;
	while (*stack) {
		size_t length = strcspn(stack, "\n");
		uint32_t child =
			pair_map_get(&finder->children, node, string_table_find(&finder->texts, stack, length));
		if (!child)
			return finder->nodes.items[node].ending_site;
		node = child;
		stack += length + (stack[length] != '\0');
	}
	return finder->nodes.items[node].site;
}

/* The caller frees the array. */
static uint32_t *find_sites_of_types(const struct profile *profile, const struct graph *graph)
{
	AUTO(site_finder_deinit) struct site_finder finder = { 0 };
	AUTO_FREE uint32_t *text_of_frame = must_calloc(profile->frames.count, sizeof *text_of_frame);
	*ARRAY_APPEND(&finder.nodes) = (struct finder_node){ NO_SITE, NO_SITE };
	for (const struct row *row = profile->rows.items; row < profile->rows.items + profile->rows.count; row++)
		if (row_cost(profile, row, COST_LEAKED_BLOCKS))
			add_stack(&finder, profile, row, text_of_frame);
	uint32_t *sites = must_calloc(graph->types.count, sizeof *sites);
	for (size_t type = 0; type < graph->types.count; type++)
		sites[type] = find_site(&finder, graph_text(graph, graph->types.items[type].stack));
	return sites;
}

/* A run of like nodes on a path. */
struct step {
	uint32_t node, times;
};

/* The middle of a long path is left out. */
static void describe_steps(struct holding_path *path, const struct graph *graph, const struct path_tree *tree,
			   uint32_t last)
{
	ARRAY(struct step) steps = { 0 };
	for (uint32_t node = last; node != NO_NODE; node = tree->parent[node]) {
		if (!steps.count ||
		    node_label_key(graph, steps.items[steps.count - 1].node) != node_label_key(graph, node))
			*ARRAY_APPEND(&steps) = (struct step){ node, 0 };
		steps.items[steps.count - 1].times++;
	}
	size_t left_out = steps.count - MIN(steps.count, (size_t)2 * STEPS_AT_EACH_END);
	for (size_t i = 0; i < steps.count; i++) {
		if (i == STEPS_AT_EACH_END && left_out) {
			*ARRAY_APPEND(&path->steps) = must_strdup(format_amount(left_out, "more step").text);
			i += left_out;
		}
		struct step step = steps.items[steps.count - 1 - i];
		AUTO_FREE char *label = node_label(graph, step.node);
		*ARRAY_APPEND(&path->steps) =
			step.times > 1 ? must_format("%s, a chain of %s", label, format_count(step.times).text)
				       : TAKE(label);
	}
	free(steps.items);
}

static void add_paths(struct holding_paths *paths, const struct graph *graph, const struct path_tree *tree,
		      const uint32_t *site_of_type, uint32_t site)
{
	AUTO_FREE bool *selected = must_calloc(graph->nodes.count, sizeof *selected);
	for (uint32_t node = 0; node < graph->object_count; node++)
		selected[node] = site_of_type[graph->nodes.items[node].type_id] == site;
	AUTO(path_groups_deinit) struct path_groups groups;
	path_groups_init(&groups, graph, tree, selected);
	AUTO(leaders_deinit) struct leaders largest = { .limit = PATHS_PER_SITE };
	for (uint32_t i = 0; i < groups.list.count; i++)
		leaders_offer(&largest, i, groups.list.items[i].bytes);
	leaders_settle(&largest);
	for (size_t i = 0; i < largest.list.count; i++) {
		const struct path_group *group = &groups.list.items[largest.list.items[i].item];
		struct holding_path *path = ARRAY_APPEND(&paths->list);
		*path = (struct holding_path){ .site = site, .bytes = group->bytes, .blocks = group->count };
		describe_steps(path, graph, tree, group->example);
	}
}

static struct holding_paths find_paths(const struct profile *profile, const struct graph *graph,
				       const uint32_t *site_of_type)
{
	AUTO(path_tree_deinit) struct path_tree tree;
	path_tree_init(&tree, graph);
	AUTO_FREE uint64_t *held_bytes = must_calloc(profile->sites.count, sizeof *held_bytes);
	for (uint32_t node = 0; node < graph->object_count; node++) {
		uint32_t site = site_of_type[graph->nodes.items[node].type_id];
		if (site != NO_SITE && path_tree_reaches(&tree, graph, node))
			held_bytes[site] += graph->nodes.items[node].bytes;
	}
	size_t affordable = NODE_VISITS / MAX(graph->nodes.count, 1);
	AUTO(leaders_deinit) struct leaders most = { .limit = MAX(MIN(affordable, MOST_SITES), FEWEST_SITES) };
	for (uint32_t site = 0; site < profile->sites.count; site++)
		if (held_bytes[site])
			leaders_offer(&most, site, held_bytes[site]);
	leaders_settle(&most);

	struct holding_paths paths = { .sites_left_out = most.offered - most.list.count };
	for (size_t i = 0; i < most.list.count; i++)
		add_paths(&paths, graph, &tree, site_of_type, most.list.items[i].item);
	return paths;
}

bool holding_paths_load(struct holding_paths *paths, const struct profile *profile, const char *graph_path,
			struct error *err)
{
	AUTO(graph_deinit) struct graph graph = { 0 };
	if (!graph_load(&graph, graph_path, err))
		return false;
	AUTO_FREE uint32_t *site_of_type = find_sites_of_types(profile, &graph);
	size_t type = 0;
	while (type < graph.types.count && site_of_type[type] == NO_SITE)
		type++;
	if (graph.source != SOURCE_RECORDING || (type == graph.types.count && profile->totals.of[COST_LEAKED_BLOCKS]))
		return fail(err, "%s has none of the recording's stacks; make both in one run, with heaptrack --graph",
			    graph_path);
	*paths = find_paths(profile, &graph, site_of_type);
	return true;
}

void holding_paths_deinit(struct holding_paths *paths)
{
	for (size_t i = 0; i < paths->list.count; i++) {
		struct holding_path *path = &paths->list.items[i];
		for (size_t step = 0; step < path->steps.count; step++)
			free(path->steps.items[step]);
		free(path->steps.items);
	}
	free(paths->list.items);
}
