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

/* The new objects that an old one refers to, and that are selected or lead to such. */
struct references {
	uint64_t count;
	uint32_t foremost;              /* The one that stands for most. */
	uint64_t bytes, foremost_bytes; /* With what they keep. */
};

static struct references direct_references(const struct question *question, const struct border *border, uint32_t node)
{
	struct references found = { .foremost = node };
	struct edges edges = graph_edges(question->graph, node);
	for (const uint32_t *edge = edges.begin; edge != edges.end; edge++) {
		if (!question->comparison->is_new[*edge] || !(question->selected[*edge] || border->kept_count[*edge]))
			continue;
		uint64_t bytes = border->kept_bytes[*edge] +
				 (question->selected[*edge] ? question->graph->nodes.items[*edge].bytes : 0);
		found.bytes += bytes;
		if (!found.count++ || bytes > found.foremost_bytes) {
			found.foremost = *edge;
			found.foremost_bytes = bytes;
		}
	}
	return found;
}

static void print_holder(struct table *table, const struct question *question, const struct border *border,
			 uint32_t node)
{
	const struct graph *graph = question->graph;
	uint32_t landmark = path_tree_landmark(&border->tree, graph, border->tree.parent[node]);
	struct references references = direct_references(question, border, node);
	AUTO_FREE char *label = node_label(graph, node);
	AUTO_FREE char *example = node_label(graph, references.foremost);
	AUTO_FREE char *under = landmark == NO_NODE ? must_strdup("") : node_label(graph, landmark);
	table_row(table, (union cell[]){ { border->kept_count[node] },
					 { border->kept_bytes[node] },
					 { references.count },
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
	for (uint32_t node = 0; node < graph->nodes.count; node++) {
		if (question->comparison->is_new[node] || !path_tree_reaches(&border.tree, graph, node))
			continue;
		/* A second holder of many new objects matters, though their paths go through the first. The many
		 * that may point to one large object do not. */
		struct references references = direct_references(question, &border, node);
		if (references.count)
			leaders_offer(&most, node,
				      MAX(border.kept_bytes[node], references.bytes - references.foremost_bytes));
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
