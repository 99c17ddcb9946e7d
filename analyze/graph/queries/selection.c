#include "analyze/graph/queries/selection.h"

#include <fnmatch.h>
#include <string.h>

#include "analyze/graph/queries/dominators.h"
#include "common/base/cleanup.h"
#include "common/heap/address_index.h"
#include "common/heap/lost.h"
#include "common/heap/paths.h"

static bool name_matches(const char *pattern, const char *name)
{
	return !pattern || strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

static bool parse_address(const char *text, uint64_t *address)
{
	char *end;
	if (!text || strncmp(text, "0x", 2) != 0)
		return false;
	*address = strtoull(text, &end, 16);
	return !*end;
}

/* A Ruby or Python object's size includes memory elsewhere, so only its own address names it. */
static uint32_t object_at(const struct graph *graph, uint64_t address)
{
	AUTO(address_index_deinit) struct address_index index;
	address_index_init(&index, graph);
	uint32_t node = address_index_holding(&index, address);
	bool is_script =
		graph->source == SOURCE_RUBY || (node != NO_NODE && (graph_type_of(graph, node)->flags & TYPE_PYTHON));
	return is_script ? address_index_exact(&index, address) : node;
}

static bool site_matches(const char *pattern, const char *site)
{
	return name_matches(pattern, site) || strstr(site, pattern);
}

/* For a name that has no instances. */
static void select_class_itself(const struct graph *graph, const char *name, bool *selected)
{
	for (uint32_t node = 0; node < graph->object_count; node++) {
		size_t length;
		const uint8_t *own_name = graph_contents(graph, node, &length);
		selected[node] = (graph_type_of(graph, node)->flags & TYPE_NAMED) &&
				 strnlen((const char *)own_name, length) == strlen(name) &&
				 memcmp(own_name, name, strlen(name)) == 0;
	}
}

bool *select_objects(const struct graph *graph, const struct criteria *criteria)
{
	uint64_t address;
	bool by_address = parse_address(criteria->class_or_address, &address);
	AUTO_FREE bool *type_matches = must_calloc(graph->types.count + 1, sizeof *type_matches);
	for (size_t i = 0; i < graph->types.count; i++) {
		const struct node_type *type = &graph->types.items[i];
		type_matches[i] =
			(by_address || name_matches(criteria->class_or_address, graph_text(graph, type->class_name))) &&
			name_matches(criteria->type, graph_text(graph, type->type_name)) &&
			(!criteria->site || site_matches(criteria->site, graph_text(graph, type->site)));
	}
	uint32_t only = by_address ? object_at(graph, address) : NO_NODE;
	AUTO_FREE uint8_t *fates = criteria->lost ? find_lost(graph) : NULL;
	bool *selected = must_calloc(graph->nodes.count + 1, sizeof *selected);
	for (uint32_t node = 0; node < graph->object_count; node++)
		selected[node] = type_matches[graph->nodes.items[node].type_id] && (!by_address || node == only) &&
				 (!fates || fates[node] != FATE_HELD);
	if (criteria->names_class_too && criteria->class_or_address && !memchr(selected, true, graph->object_count))
		select_class_itself(graph, criteria->class_or_address, selected);
	return selected;
}

/* Follows edges from the seeds, or with `holders` goes against them. */
static void add_within(const struct graph *graph, const struct holders *holders, const bool *seeds, uint64_t depth,
		       bool *selected)
{
	AUTO_FREE uint32_t *queue = must_calloc(graph->nodes.count + 1, sizeof *queue);
	AUTO_FREE bool *seen = must_calloc(graph->nodes.count + 1, sizeof *seen);
	size_t done = 0, count = 0;
	for (uint32_t node = 0; node < graph->nodes.count; node++)
		if (seeds[node])
			seen[queue[count++] = node] = true;
	for (; depth && done < count; depth--) {
		for (size_t level_end = count; done < level_end; done++) {
			struct edges edges =
				holders ? holders_of(holders, queue[done]) : graph_edges(graph, queue[done]);
			for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
				if (!seen[*edge])
					selected[*edge] = seen[queue[count++] = *edge] = true;
		}
	}
}

static void add_retained(const struct graph *graph, bool *selected)
{
	AUTO(dominator_tree_deinit) struct dominator_tree tree;
	dominator_tree_init(&tree, graph);
	for (size_t i = 0; i < tree.reached; i++) {
		uint32_t node = tree.order[i];
		selected[node] |= tree.dominator[node] != NO_NODE && selected[tree.dominator[node]];
	}
}

void widen_selection(const struct graph *graph, bool *selected, unsigned neighbours, uint64_t depth)
{
	AUTO_FREE bool *seeds = must_calloc(graph->nodes.count + 1, sizeof *seeds);
	memcpy(seeds, selected, graph->nodes.count);
	if (neighbours & WITH_RETAINED)
		add_retained(graph, selected);
	if (neighbours & WITH_REACHABLE)
		add_within(graph, NULL, seeds, depth, selected);
	if (neighbours & WITH_HOLDERS) {
		AUTO(holders_deinit) struct holders holders;
		holders_init(&holders, graph);
		add_within(graph, &holders, seeds, depth, selected);
	}
	if (neighbours & WITH_PATHS) {
		AUTO(path_tree_deinit) struct path_tree tree;
		path_tree_init(&tree, graph);
		path_tree_mark_ancestors(&tree, selected);
	}
}
