/* list and roots: single nodes with what they refer to. */
#include <string.h>

#include "analyze/graph/queries/labels.h"
#include "analyze/graph/queries/leaders.h"
#include "analyze/graph/verbs/verbs.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

enum { SHOWN_REFERENCES = 8, SHOWN_FRAMES = 8 };

static size_t count_references(const struct graph *graph, uint32_t node, const bool *wanted, uint64_t *bytes)
{
	size_t count = 0;
	struct edges edges = graph_edges(graph, node);
	*bytes = 0;
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
		if (!wanted || wanted[*edge]) {
			count++;
			*bytes += graph->nodes.items[*edge].bytes;
		}
	}
	return count;
}

/* Those that are `wanted`, or all if that is NULL. */
static void print_references(const struct question *question, uint32_t node, const bool *wanted)
{
	const struct graph *graph = question->graph;
	struct output *out = question->out;
	size_t limit = question->settings->group_limit == SIZE_MAX ? SIZE_MAX : SHOWN_REFERENCES, count = 0;
	struct edges edges = graph_edges(graph, node);
	json_open(&out->json, "references", '[');
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
		if ((wanted && !wanted[*edge]) || ++count > limit)
			continue;
		const struct node *target = &graph->nodes.items[*edge];
		AUTO_FREE char *label = node_label(graph, *edge);
		output_line(out, "    -> 0x%lx  %s, %s", target->address, label, format_bytes(target->bytes).text);
		json_open(&out->json, NULL, '{');
		json_address(&out->json, "address", target->address);
		json_text(&out->json, "name", label);
		json_unsigned(&out->json, "bytes", target->bytes);
		json_close(&out->json, '}');
	}
	json_close(&out->json, ']');
	output_left_out(out, "references", count > limit ? count - limit : 0);
}

static void print_stack(struct output *out, const char *frames)
{
	json_open(&out->json, "stack", '[');
	for (size_t shown = 0; *frames; shown++) {
		size_t length = strcspn(frames, "\n");
		AUTO_FREE char *frame = must_strndup(frames, length);
		json_text(&out->json, NULL, frame);
		if (shown < SHOWN_FRAMES)
			output_line(out, "    %s %s", shown ? "from" : "  at", frame);
		frames += length + (frames[length] == '\n');
	}
	json_close(&out->json, ']');
}

static void print_object(const struct question *question, uint32_t index)
{
	const struct graph *graph = question->graph;
	const struct node *node = &graph->nodes.items[index];
	const struct node_type *type = graph_type_of(graph, index);
	struct output *out = question->out;
	AUTO_FREE char *contents = node_contents_text(graph, index);
	output_gap(out);
	output_line(out, "0x%lx  %s, %s%s%s", node->address, graph_text(graph, type->class_name),
		    format_bytes(node->bytes).text, *contents ? ": " : "", contents);
	if (type->site && !type->stack)
		output_line(out, "      at %s", graph_text(graph, type->site));
	json_open(&out->json, NULL, '{');
	json_address(&out->json, "address", node->address);
	json_text(&out->json, "class", graph_text(graph, type->class_name));
	json_text(&out->json, "type", graph_text(graph, type->type_name));
	json_text(&out->json, "site", graph_text(graph, type->site));
	json_unsigned(&out->json, "bytes", node->bytes);
	if (node->generation)
		json_unsigned(&out->json, "generation", node->generation - 1);
	json_text(&out->json, "contents", contents);
	print_stack(out, graph_text(graph, type->stack));
	print_references(question, index, NULL);
	json_close(&out->json, '}');
}

bool verb_list(const struct question *question, struct error *err UNUSED)
{
	const struct graph *graph = question->graph;
	struct output *out = question->out;
	AUTO(leaders_deinit) struct leaders largest = { .limit = question->settings->item_limit };
	uint64_t bytes = 0;
	for (uint32_t node = 0; node < graph->object_count; node++) {
		if (question->selected[node]) {
			leaders_offer(&largest, node, graph->nodes.items[node].bytes);
			bytes += graph->nodes.items[node].bytes;
		}
	}
	leaders_settle(&largest);
	json_unsigned(&out->json, "count", largest.offered);
	json_unsigned(&out->json, "bytes", bytes);
	output_line(out, "%s in %s.", format_bytes(bytes).text,
		    format_amount(largest.offered, object_noun(graph)).text);
	json_open(&out->json, "objects", '[');
	for (size_t i = 0; i < largest.list.count; i++)
		print_object(question, largest.list.items[i].item);
	json_close(&out->json, ']');
	if (largest.offered > largest.list.count)
		output_gap(out);
	output_left_out(out, "objects", largest.offered - largest.list.count);
	return true;
}

static void print_root(const struct question *question, uint32_t root)
{
	const struct graph *graph = question->graph;
	struct output *out = question->out;
	uint64_t bytes;
	size_t count = count_references(graph, root, question->selected, &bytes);
	AUTO_FREE char *label = node_label(graph, root);
	output_gap(out);
	output_line(out, "%s: %s in %s", label, format_bytes(bytes).text,
		    format_amount(count, object_noun(graph)).text);
	json_open(&out->json, NULL, '{');
	json_text(&out->json, "name", graph_text(graph, graph_type_of(graph, root)->class_name));
	json_text(&out->json, "kind", graph_text(graph, graph_type_of(graph, root)->type_name));
	json_unsigned(&out->json, "count", count);
	json_unsigned(&out->json, "bytes", bytes);
	print_references(question, root, question->selected);
	json_close(&out->json, '}');
}

bool verb_roots(const struct question *question, struct error *err UNUSED)
{
	const struct graph *graph = question->graph;
	struct output *out = question->out;
	AUTO(leaders_deinit) struct leaders largest = { .limit = question->settings->group_limit };
	for (uint32_t root = graph->object_count; root < graph->nodes.count; root++) {
		uint64_t bytes;
		if (count_references(graph, root, question->selected, &bytes))
			leaders_offer(&largest, root, bytes);
	}
	leaders_settle(&largest);
	output_line(out, "%s, with what each points to directly.", format_amount(largest.offered, "root").text);
	json_open(&out->json, "roots", '[');
	for (size_t i = 0; i < largest.list.count; i++)
		print_root(question, largest.list.items[i].item);
	json_close(&out->json, ']');
	if (largest.offered > largest.list.count)
		output_gap(out);
	output_left_out(out, "roots", largest.offered - largest.list.count);
	return true;
}
