#include "analyze/graph/queries/labels.h"

#include <string.h>

static bool has_own_name(const struct graph *graph, uint32_t node)
{
	return (graph_type_of(graph, node)->flags & TYPE_NAMED) && graph->nodes.items[node].contents;
}

/* Blocks mostly lack a class, so their site is what tells them apart. */
static uint32_t labelling_site(const struct graph *graph, const struct node_type *type)
{
	return graph->source == SOURCE_RUBY ? 0 : type->site;
}

/* The name by which a Python object is held, which may be empty. It does not end in a NUL. */
static const char *python_name(const struct graph *graph, uint32_t node, size_t *length)
{
	const char *contents = (const char *)graph_contents(graph, node, length);
	*length = graph_type_of(graph, node)->flags & TYPE_PYTHON ? strnlen(contents, *length) : 0;
	return contents;
}

static char *python_label(const struct graph *graph, uint32_t node, bool with_key)
{
	const struct node_type *type = graph_type_of(graph, node);
	size_t length;
	const char *name = python_name(graph, node, &length);
	if (!with_key && *name == '[')
		length = 0;
	return must_format("%s%s%.*s%s%s", graph_text(graph, type->class_name), length ? " " : "", (int)length, name,
			   type->site ? " from " : "", graph_text(graph, type->site));
}

char *node_group_label(const struct graph *graph, uint32_t node)
{
	bool is_python = !graph_is_root(graph, node) && (graph_type_of(graph, node)->flags & TYPE_PYTHON);
	return is_python ? python_label(graph, node, false) : node_label(graph, node);
}

char *node_label(const struct graph *graph, uint32_t node)
{
	const struct node_type *type = graph_type_of(graph, node);
	const char *name = graph_text(graph, type->class_name), *sort = graph_text(graph, type->type_name);
	if (graph_is_root(graph, node)) {
		bool says_what_it_is =
			strcmp(sort, "global") != 0 && strcmp(sort, "register") != 0 && strcmp(sort, "root") != 0;
		return says_what_it_is ? must_strdup(name) : must_format("%s %s", sort, name);
	}
	if (type->flags & TYPE_PYTHON)
		return python_label(graph, node, true);
	if (has_own_name(graph, node)) {
		size_t length;
		const uint8_t *own_name = graph_contents(graph, node, &length);
		return must_format("%.*s (%s)", (int)length, own_name,
				   strcmp(name, "Module") == 0 ? "module" : "class");
	}
	uint32_t site = labelling_site(graph, type);
	return site ? must_format("%s from %s", name, graph_text(graph, site)) : must_strdup(name);
}

uint64_t node_label_key(const struct graph *graph, uint32_t node)
{
	const struct node_type *type = graph_type_of(graph, node);
	if (graph_is_root(graph, node) || has_own_name(graph, node))
		return UINT64_C(1) << 63 | node;
	uint64_t key = (uint64_t)type->class_name << 32 | labelling_site(graph, type);
	size_t length;
	const char *name = python_name(graph, node, &length);
	for (size_t i = 0; i < length && *name != '['; i++)
		key = ((key ^ key >> 29) + (uint8_t)name[i]) * 0x9e3779b97f4a7c15 >> 1;
	return key;
}

char *node_contents_text(const struct graph *graph, uint32_t node)
{
	size_t length;
	const uint8_t *bytes = graph_contents(graph, node, &length);
	if (graph_type_of(graph, node)->flags & TYPE_PYTHON) {
		size_t skipped = MIN(strnlen((const char *)bytes, length) + 1, length);
		return skipped < length ? must_strndup((const char *)bytes + skipped, length - skipped)
					: must_strndup((const char *)bytes, length);
	}
	bool is_ruby = graph->source == SOURCE_RUBY;
	if (!is_ruby && strcmp(graph_text(graph, graph_type_of(graph, node)->type_name), "text") == 0)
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
