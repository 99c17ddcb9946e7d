#include "analyze/graph/queries/labels.h"
#include "analyze/graph/verbs/drawing.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"
#include "common/base/units.h"

static void put_label(FILE *out, const struct graph *graph, uint32_t node)
{
	AUTO_FREE char *label = node_label(graph, node);
	AUTO_FREE char *valid = escape_for_terminal(label);
	for (const char *at = valid; *at; at++) {
		if (*at == '"' || *at == '\\')
			putc('\\', out);
		putc(*at, out);
		if (*at == '&')
			fputs("amp;", out);
	}
}

void write_dot(FILE *out, const struct graph *graph, const bool *is_new)
{
	fputs("digraph heap {\n  rankdir=LR;\n  node [shape=box];\n", out);
	for (uint32_t index = 0; index < graph->nodes.count; index++) {
		const struct node *node = &graph->nodes.items[index];
		fprintf(out, "  n%u [label=\"", index);
		put_label(out, graph, index);
		if (graph_is_root(graph, index))
			fputs("\", shape=ellipse];\n", out);
		else
			fprintf(out, "\\n0x%lx, %s\"%s];\n", node->address, format_bytes(node->bytes).text,
				is_new && is_new[index] ? ", style=filled, fillcolor=orange, class=new" : "");
	}
	for (uint32_t node = 0; node < graph->nodes.count; node++) {
		struct edges edges = graph_edges(graph, node);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			fprintf(out, "  n%u -> n%u;\n", node, *edge);
	}
	fputs("}\n", out);
}
