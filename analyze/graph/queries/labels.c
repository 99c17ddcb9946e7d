#include "analyze/graph/queries/labels.h"

#include <string.h>

static bool has_own_name(const struct graph *graph, uint32_t node)
{
	return (graph_kind_of(graph, node)->flags & KIND_NAMED) && graph->nodes.items[node].contents;
}

/* Blocks mostly lack a class, so their site is what tells them apart. */
static uint32_t labelling_site(const struct graph *graph, const struct node_kind *kind)
{
	return graph->source == SOURCE_RUBY ? 0 : kind->site;
}

char *node_label(const struct graph *graph, uint32_t node)
{
	const struct node_kind *kind = graph_kind_of(graph, node);
	const char *name = graph_text(graph, kind->class_name), *type = graph_text(graph, kind->type);
	if (graph_is_root(graph, node)) {
		bool says_what_it_is =
			strcmp(type, "global") != 0 && strcmp(type, "register") != 0 && strcmp(type, "root") != 0;
		return says_what_it_is ? must_strdup(name) : must_format("%s %s", type, name);
	}
	if (has_own_name(graph, node)) {
		size_t length;
		const uint8_t *own_name = graph_contents(graph, node, &length);
		return must_format("%.*s (%s)", (int)length, own_name,
				   strcmp(name, "Module") == 0 ? "module" : "class");
	}
	uint32_t site = labelling_site(graph, kind);
	return site ? must_format("%s from %s", name, graph_text(graph, site)) : must_strdup(name);
}

uint64_t node_label_key(const struct graph *graph, uint32_t node)
{
	const struct node_kind *kind = graph_kind_of(graph, node);
	if (graph_is_root(graph, node) || has_own_name(graph, node))
		return UINT64_C(1) << 63 | node;
	return (uint64_t)kind->class_name << 32 | labelling_site(graph, kind);
}

char *node_contents_text(const struct graph *graph, uint32_t node)
{
	size_t length;
	const uint8_t *bytes = graph_contents(graph, node, &length);
	bool is_ruby = graph->source == SOURCE_RUBY;
	if (!is_ruby && strcmp(graph_text(graph, graph_kind_of(graph, node)->type), "text") == 0)
		return must_strndup((const char *)bytes, strnlen((const char *)bytes, length));
	struct buffer text = { 0 };
	for (size_t i = 0; i < length; i++) {
		if (!is_ruby)
			buffer_printf(&text, i && i % 8 == 0 ? " %02x" : "%02x", bytes[i]);
		else
			buffer_printf(&text, bytes[i] ? "%c" : "\\x%02x", bytes[i]);
	}
	buffer_append(&text, "", 1);
	return text.bytes;
}
