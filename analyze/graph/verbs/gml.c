#include <string.h>

#include "analyze/graph/queries/labels.h"
#include "analyze/graph/verbs/drawing.h"
#include "common/base/cleanup.h"
#include "common/base/escape.h"

/* GML is ASCII, with entities for the rest. Gephi also ends a list at a bracket inside a string. */
static void put_text(FILE *out, const char *key, const char *text)
{
	AUTO_FREE char *valid = escape_for_terminal(text);
	fprintf(out, "    %s \"", key);
	for (const char *at = valid, *end = valid + strlen(valid); at < end;) {
		size_t length = MAX(utf8_character_length(at, end - at), (size_t)1);
		unsigned code = (unsigned char)*at & (length > 1 ? 0x7f >> length : 0xff);
		for (size_t i = 1; i < length; i++)
			code = code << 6 | (at[i] & 0x3f);
		if (length > 1 || strchr("\"&[]\\", *at))
			fprintf(out, "&#%u;", code);
		else
			putc(*at, out);
		at += length;
	}
	fputs("\"\n", out);
}

static void put_node(FILE *out, const struct graph *graph, uint32_t index, const bool *is_new)
{
	const struct node *node = &graph->nodes.items[index];
	const struct node_type *type = graph_type_of(graph, index);
	AUTO_FREE char *label = node_label(graph, index);
	fprintf(out, "  node [\n    id %u\n", index);
	put_text(out, "label", label);
	put_text(out, "class", graph_text(graph, type->class_name));
	put_text(out, "type", graph_text(graph, type->type_name));
	if (type->site)
		put_text(out, "site", graph_text(graph, type->site));
	fprintf(out, "    address \"0x%lx\"\n    bytes %lu\n    root %d\n", node->address, node->bytes,
		graph_is_root(graph, index));
	if (is_new)
		fprintf(out, "    new %d\n    graphics [\n      fill \"%s\"\n    ]\n", is_new[index],
			is_new[index] ? "#ff9933" : "#cccccc");
	fputs("  ]\n", out);
}

void write_gml(FILE *out, const struct graph *graph, const bool *is_new)
{
	fputs("graph [\n  directed 1\n", out);
	for (uint32_t node = 0; node < graph->nodes.count; node++)
		put_node(out, graph, node, is_new);
	for (uint32_t node = 0; node < graph->nodes.count; node++) {
		struct edges edges = graph_edges(graph, node);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			fprintf(out, "  edge [\n    source %u\n    target %u\n  ]\n", node, *edge);
	}
	fputs("]\n", out);
}
