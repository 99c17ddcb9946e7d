/* why: who refers to the selected objects, how the roots reach them, and which lost cycles hold them. */
#include "analyze/graph/queries/labels.h"
#include "analyze/graph/queries/leaders.h"
#include "analyze/graph/queries/lost_cycles.h"
#include "analyze/graph/queries/path_groups.h"
#include "analyze/graph/verbs/verbs.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

enum { SHOWN_STEPS_AT_EACH_END = 12 };

struct referrer_group {
	uint64_t holders, references;
	uint32_t example;
};

/* A run of like nodes on a path. */
struct step {
	uint32_t node, times;
};

/* The last step comes first. */
typedef ARRAY(struct step) step_list;

static void print_referrers(const struct question *question)
{
	static const struct column columns[] = { { "references", "references", COLUMN_COUNT },
						 { "count", "holders", COLUMN_COUNT },
						 { "example", "such as", COLUMN_ADDRESS },
						 { "name", "referred to by", COLUMN_TEXT } };
	const struct graph *graph = question->graph;
	ARRAY(struct referrer_group) groups = { 0 };
	AUTO(pair_map_deinit) struct pair_map ids = { 0 };
	for (uint32_t node = 0; node < graph->nodes.count; node++) {
		uint64_t references = 0;
		struct edges edges = graph_edges(graph, node);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			references += question->selected[*edge];
		if (!references)
			continue;
		uint32_t id = pair_map_get(&ids, node_label_key(graph, node), 0);
		if (!id) {
			*ARRAY_APPEND(&groups) = (struct referrer_group){ .example = node };
			pair_map_set(&ids, node_label_key(graph, node), 0, id = groups.count);
		}
		groups.items[id - 1].holders++;
		groups.items[id - 1].references += references;
	}
	AUTO(leaders_deinit) struct leaders most = { .limit = question->settings->group_limit };
	for (uint32_t i = 0; i < groups.count; i++)
		leaders_offer(&most, i, groups.items[i].references);
	leaders_settle(&most);
	output_gap(question->out);
	struct table table = table_begin(question->out, "referrers", columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; groups.items && i < most.list.count; i++) {
		const struct referrer_group *group = &groups.items[most.list.items[i].item];
		AUTO_FREE char *label = node_group_label(graph, group->example);
		table_row(&table, (union cell[]){ { group->references },
						  { group->holders },
						  { graph->nodes.items[group->example].address },
						  { .text = label } });
	}
	table_end(&table, most.offered - most.list.count);
	free(groups.items);
}

static void print_step(struct output *out, const struct graph *graph, struct step step)
{
	AUTO_FREE char *label = node_label(graph, step.node);
	uint64_t address = graph->nodes.items[step.node].address;
	if (graph_is_root(graph, step.node))
		output_line(out, "    %s", label);
	else if (step.times > 1)
		output_line(out, "    -> %s  0x%lx, last of a chain of %s", label, address,
			    format_count(step.times).text);
	else
		output_line(out, "    -> %s  0x%lx", label, address);
	json_open(&out->json, NULL, '{');
	json_text(&out->json, "name", label);
	json_address(&out->json, "address", address);
	json_unsigned(&out->json, "times", step.times);
	json_close(&out->json, '}');
}

/* Puts a node before the steps so far. */
static void prepend_step(step_list *steps, const struct graph *graph, uint32_t node)
{
	if (!steps->count || node_label_key(graph, steps->items[steps->count - 1].node) != node_label_key(graph, node))
		*ARRAY_APPEND(steps) = (struct step){ node, 0 };
	steps->items[steps->count - 1].times++;
}

static void print_steps(struct output *out, const struct graph *graph, const step_list *steps)
{
	json_open(&out->json, "steps", '[');
	size_t left_out = steps->count - MIN(steps->count, (size_t)2 * SHOWN_STEPS_AT_EACH_END);
	for (size_t i = 0; i < steps->count; i++) {
		if (i == SHOWN_STEPS_AT_EACH_END && left_out) {
			output_line(out, "       ... %s", format_amount(left_out, "more step").text);
			i += left_out;
		}
		print_step(out, graph, steps->items[steps->count - 1 - i]);
	}
	json_close(&out->json, ']');
	json_unsigned(&out->json, "steps_left_out", left_out);
}

static void print_path(const struct question *question, const struct path_tree *tree, const struct path_group *group)
{
	const struct graph *graph = question->graph;
	struct output *out = question->out;
	step_list steps = { 0 };
	uint32_t length = 0;
	for (uint32_t node = group->example; node != NO_NODE; node = tree->parent[node], length++)
		prepend_step(&steps, graph, node);
	output_gap(out);
	output_line(out, "%s in %s, held like this:", format_bytes(group->bytes).text,
		    format_amount(group->count, object_noun(graph)).text);
	json_open(&out->json, NULL, '{');
	json_unsigned(&out->json, "count", group->count);
	json_unsigned(&out->json, "bytes", group->bytes);
	json_unsigned(&out->json, "longest", group->longest);
	print_steps(out, graph, &steps);
	json_close(&out->json, '}');
	if (group->longest >= length)
		output_line(out, "    Steps repeat for the others, up to %s from the root.",
			    format_amount(group->longest, "reference").text);
	free(steps.items);
}

static void print_paths(const struct question *question, const struct path_tree *tree)
{
	AUTO(path_groups_deinit) struct path_groups groups;
	path_groups_init(&groups, question->graph, tree, question->selected);
	AUTO(leaders_deinit) struct leaders largest = { .limit = question->settings->item_limit };
	for (uint32_t i = 0; i < groups.list.count; i++)
		leaders_offer(&largest, i, groups.list.items[i].bytes);
	leaders_settle(&largest);
	json_open(&question->out->json, "paths", '[');
	for (size_t i = 0; i < largest.list.count; i++)
		print_path(question, tree, &groups.list.items[largest.list.items[i].item]);
	json_close(&question->out->json, ']');
	if (largest.offered > largest.list.count)
		output_gap(question->out);
	output_left_out(question->out, "paths", largest.offered - largest.list.count);
}

static void print_cycle(const struct question *question, const struct cycle_group *group)
{
	const struct graph *graph = question->graph;
	struct output *out = question->out;
	step_list steps = { 0 };
	/* The first object is a step of its own, as the round comes back to it. */
	uint32_t first = group->example.items[group->example.count - 1];
	for (size_t i = 0; i + 1 < group->example.count; i++)
		prepend_step(&steps, graph, group->example.items[i]);
	*ARRAY_APPEND(&steps) = (struct step){ first, 1 };
	output_gap(out);
	output_line(out, "%s in %s, lost in %s like this:", format_bytes(group->bytes).text,
		    format_amount(group->count, object_noun(graph)).text, format_amount(group->cycles, "cycle").text);
	json_open(&out->json, NULL, '{');
	json_unsigned(&out->json, "cycles", group->cycles);
	json_unsigned(&out->json, "count", group->count);
	json_unsigned(&out->json, "bytes", group->bytes);
	print_steps(out, graph, &steps);
	json_close(&out->json, '}');
	output_line(out, "    -> back to 0x%lx", graph->nodes.items[first].address);
	free(steps.items);
}

static void print_cycles(const struct question *question, bool any_lost)
{
	AUTO(lost_cycles_deinit) struct lost_cycles cycles = { 0 };
	if (any_lost)
		lost_cycles_init(&cycles, question->graph, question->selected);
	AUTO(leaders_deinit) struct leaders largest = { .limit = question->settings->item_limit };
	for (uint32_t i = 0; i < cycles.groups.count; i++)
		leaders_offer(&largest, i, cycles.groups.items[i].bytes);
	leaders_settle(&largest);
	json_open(&question->out->json, "cycles", '[');
	for (size_t i = 0; cycles.groups.items && i < largest.list.count; i++)
		print_cycle(question, &cycles.groups.items[largest.list.items[i].item]);
	json_close(&question->out->json, ']');
	if (largest.offered > largest.list.count)
		output_gap(question->out);
	output_left_out(question->out, "cycles", largest.offered - largest.list.count);
}

bool verb_why(const struct question *question, struct error *err UNUSED)
{
	const struct graph *graph = question->graph;
	struct output *out = question->out;
	AUTO(path_tree_deinit) struct path_tree tree;
	path_tree_init(&tree, graph);
	uint64_t count = 0, bytes = 0, unreachable = 0;
	for (uint32_t node = 0; node < graph->object_count; node++) {
		if (question->selected[node]) {
			count++;
			bytes += graph->nodes.items[node].bytes;
			unreachable += !path_tree_reaches(&tree, graph, node);
		}
	}
	json_unsigned(&out->json, "count", count);
	json_unsigned(&out->json, "bytes", bytes);
	json_unsigned(&out->json, "unreachable", unreachable);
	output_line(out, "%s in %s.", format_bytes(bytes).text, format_amount(count, object_noun(graph)).text);
	if (unreachable)
		output_line(out, "No root reaches %s.",
			    count == 1 ? "it" : format_amount(unreachable, object_noun(graph)).text);
	print_referrers(question);
	print_paths(question, &tree);
	print_cycles(question, unreachable > 0);
	return true;
}
