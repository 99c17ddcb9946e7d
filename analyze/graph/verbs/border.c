/* border: the old objects that keep new ones alive. */
#include "analyze/graph/queries/labels.h"
#include "analyze/graph/queries/leaders.h"
#include "analyze/graph/verbs/verbs.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/paths.h"

/* By node. Each new object is kept by the last old one on its shortest path, so that the counts add up. */
struct border {
	struct path_tree tree;
	uint32_t *kept_count;
	uint64_t *kept_bytes;
	uint64_t total_count, total_bytes;
};

static void border_init(struct border *border, const struct question *question)
{
	const struct graph *graph = question->graph;
	const bool *is_new = question->comparison->is_new;
	*border = (struct border){ .kept_count = must_calloc(graph->nodes.count + 1, sizeof *border->kept_count),
				   .kept_bytes = must_calloc(graph->nodes.count + 1, sizeof *border->kept_bytes) };
	path_tree_init(&border->tree, graph);
	for (size_t i = border->tree.reached; i--;) {
		uint32_t node = border->tree.order[i], parent = border->tree.parent[node];
		if (!is_new[node])
			continue;
		uint64_t bytes = question->selected[node] ? graph->nodes.items[node].bytes : 0;
		border->kept_count[parent] += border->kept_count[node] + question->selected[node];
		border->kept_bytes[parent] += border->kept_bytes[node] + bytes;
		border->total_count += question->selected[node];
		border->total_bytes += bytes;
	}
}

static void border_deinit(struct border *border)
{
	path_tree_deinit(&border->tree);
	free(border->kept_count);
	free(border->kept_bytes);
}

/* How many new objects an old one refers to that are selected or lead to such, and the one that stands for most. */
static uint64_t direct_references(const struct question *question, const struct border *border, uint32_t node,
				  uint32_t *foremost)
{
	uint64_t count = 0, most_bytes = 0;
	struct edges edges = graph_edges(question->graph, node);
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
		if (!question->comparison->is_new[*edge] || !(question->selected[*edge] || border->kept_count[*edge]))
			continue;
		uint64_t bytes = border->kept_bytes[*edge] + question->graph->nodes.items[*edge].bytes;
		if (!count++ || bytes > most_bytes) {
			*foremost = *edge;
			most_bytes = bytes;
		}
	}
	return count;
}

static void print_holder(struct table *table, const struct question *question, const struct border *border,
			 uint32_t node)
{
	const struct graph *graph = question->graph;
	uint32_t foremost = node, landmark = path_tree_landmark(&border->tree, graph, border->tree.parent[node]);
	uint64_t references = direct_references(question, border, node, &foremost);
	AUTO_FREE char *label = node_label(graph, node);
	AUTO_FREE char *example = node_label(graph, foremost);
	AUTO_FREE char *under = landmark == NO_NODE ? must_strdup("") : node_label(graph, landmark);
	table_row(table, (union cell[]){ { border->kept_count[node] },
					 { border->kept_bytes[node] },
					 { references },
					 { graph->nodes.items[node].address },
					 { .text = label },
					 { .text = under },
					 { .text = example } });
}

bool verb_border(const struct question *question, struct error *err UNUSED)
{
	static const struct column columns[] = {
		{ "count", "keeps", COLUMN_COUNT },         { "bytes", "bytes", COLUMN_BYTES },
		{ "references", "directly", COLUMN_COUNT }, { "address", "address", COLUMN_ADDRESS },
		{ "name", "old holder", COLUMN_TEXT },      { "under", "under", COLUMN_TEXT },
		{ "example", "such as", COLUMN_TEXT },
	};
	const struct graph *graph = question->graph;
	AUTO(border_deinit) struct border border;
	border_init(&border, question);
	AUTO(leaders_deinit) struct leaders most = { .limit = question->settings->item_limit };
	for (uint32_t node = 0, foremost; node < graph->nodes.count; node++) {
		if (question->comparison->is_new[node] || !path_tree_reaches(&border.tree, graph, node))
			continue;
		uint64_t references = direct_references(question, &border, node, &foremost);
		if (references)
			leaders_offer(&most, node,
				      MAX(border.kept_count[node], references) << 32 | border.kept_count[node]);
	}
	leaders_settle(&most);
	json_unsigned(&question->out->json, "count", border.total_count);
	json_unsigned(&question->out->json, "bytes", border.total_bytes);
	output_line(question->out, "New and reachable: %s in %s, through %s.", format_bytes(border.total_bytes).text,
		    format_amount(border.total_count, object_noun(graph)).text,
		    format_amount(most.offered, "old holder").text);
	output_gap(question->out);
	struct table table = table_begin(question->out, "holders", columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; i < most.list.count; i++)
		print_holder(&table, question, &border, most.list.items[i].item);
	table_end(&table, most.offered - most.list.count);
	return true;
}
