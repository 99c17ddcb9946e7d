#include "analyze/graph/sources/ruby_builder.h"

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/address_index.h"

enum { VALUE_BYTES = 64, NAME_LIMIT_BYTES = 4096, ANCESTOR_LIMIT = 1000, LOOKAHEAD = 16 };

#define TOTAL_BYTES_LIMIT (UINT64_C(1) << 60)

/* A type whose class is still an address. */
struct raw_type {
	uint64_t class_address;
	uint32_t type_id; /* With a class name only if that does not depend on the address. */
	uint32_t class_node;
};

/* A class, a module, or the stand-in for an included module. */
struct ruby_class {
	uint64_t superclass;
	uint32_t name;
	bool transparent; /* Its instances count as those of its superclass. */
};

struct raw_root {
	uint32_t type_id;
	size_t first_reference;
};

struct ruby_builder {
	struct graph *graph;        /* Until the end, a node has a raw type, and `edge_end` is its first reference. */
	ARRAY(uint64_t) references; /* A 0 follows those of each node. */
	ARRAY(struct raw_type) raw_types;
	ARRAY(struct ruby_class) classes;
	ARRAY(struct raw_root) roots;
	struct pair_map raw_type_ids, class_ids;
	struct buffer text;
	uint64_t total_bytes, dangling_references;
	bool unsorted;
};

struct ruby_builder *ruby_builder_create(struct graph *graph)
{
	struct ruby_builder *builder = must_calloc(1, sizeof *builder);
	builder->graph = graph;
	graph->source = SOURCE_RUBY;
	return builder;
}

void ruby_builder_destroy(struct ruby_builder *builder)
{
	free(builder->references.items);
	free(builder->raw_types.items);
	free(builder->classes.items);
	free(builder->roots.items);
	pair_map_deinit(&builder->raw_type_ids);
	pair_map_deinit(&builder->class_ids);
	buffer_deinit(&builder->text);
	free(builder);
}

static bool is(struct cursor text, const char *word)
{
	return cursor_left(&text) == strlen(word) && memcmp(text.pos, word, strlen(word)) == 0;
}

static void append(struct ruby_builder *builder, const char *prefix, struct cursor text)
{
	size_t length = MIN(cursor_left(&text), (size_t)NAME_LIMIT_BYTES);
	if (!length)
		return;
	buffer_append(&builder->text, prefix, strlen(prefix));
	char *out = buffer_reserve(&builder->text, length);
	for (size_t i = 0; i < length; i++)
		out[i] = (char)(text.pos[i] ? text.pos[i] : '?');
	builder->text.length += length;
}

/* Makes a string of what was appended. */
static uint32_t take_text(struct ruby_builder *builder)
{
	size_t length = builder->text.length;
	builder->text.length = 0;
	return length ? string_table_intern(&builder->graph->strings, builder->text.bytes, length) : 0;
}

static uint32_t site_of(struct ruby_builder *builder, const struct ruby_record *record)
{
	if (!cursor_left(&record->file))
		return 0;
	append(builder, "", record->file);
	buffer_printf(&builder->text, ":%lu", record->line);
	append(builder, " (", record->method);
	if (cursor_left(&record->method))
		buffer_append(&builder->text, ")", 1);
	return take_text(builder);
}

static struct node_type type_of(struct ruby_builder *builder, const struct ruby_record *record)
{
	struct node_type type = { .site = site_of(builder, record) };
	append(builder, "", record->type);
	append(builder, " ", record->imemo_type);
	type.type_name = take_text(builder);
	if (is(record->type, "IMEMO") || is(record->type, "ICLASS")) {
		/* Their `class` is something that they refer to, not what they are. */
		type.class_name = type.type_name;
		type.flags = TYPE_INTERNAL;
		if (is(record->imemo_type, "constcache") || is(record->imemo_type, "callcache") ||
		    is(record->imemo_type, "cref"))
			type.flags |= TYPE_INCIDENTAL;
	} else if (is(record->type, "CLASS") || is(record->type, "MODULE")) {
		type.class_name = graph_string(builder->graph, is(record->type, "CLASS") ? "Class" : "Module");
		type.flags = record->singleton ? TYPE_INTERNAL : TYPE_NAMED;
	} else if (!record->class_address) {
		append(builder, "hidden ", record->type);
		append(builder, " ", record->data_type);
		type.class_name = take_text(builder);
		type.flags = TYPE_INTERNAL;
	} else if (is(record->type, "ARRAY") || is(record->type, "HASH")) {
		type.flags = TYPE_CONTAINER;
	}
	return type;
}

static uint32_t raw_type_of(struct ruby_builder *builder, const struct ruby_record *record)
{
	uint32_t type = graph_add_type(builder->graph, type_of(builder, record));
	uint32_t id = pair_map_get(&builder->raw_type_ids, record->class_address, type);
	if (!id) {
		*ARRAY_APPEND(&builder->raw_types) = (struct raw_type){ record->class_address, type, NO_NODE };
		id = builder->raw_types.count;
		pair_map_set(&builder->raw_type_ids, record->class_address, type, id);
	}
	return id - 1;
}

static uint32_t contents_of(struct graph *graph, const struct ruby_record *record)
{
	char text[VALUE_BYTES];
	if (cursor_left(&record->name))
		return graph_store_contents(graph, record->name.pos, cursor_left(&record->name));
	if (record->singleton)
		return graph_store_contents(graph, "singleton", strlen("singleton"));
	if (record->has_item_count)
		return graph_store_contents(graph, text, snprintf(text, sizeof text, "size %lu", record->item_count));
	struct cursor value = cursor_left(&record->value) ? record->value : record->data_type;
	return graph_store_contents(graph, text, ruby_unescape(value, text, sizeof text));
}

static void add_class(struct ruby_builder *builder, const struct ruby_record *record)
{
	append(builder, "", record->singleton ? record->real_class_name : record->name);
	struct ruby_class added = { record->superclass, take_text(builder),
				    record->singleton || is(record->type, "ICLASS") };
	*ARRAY_APPEND(&builder->classes) = added;
	pair_map_set(&builder->class_ids, record->address, 0, builder->classes.count);
}

static size_t add_references(struct ruby_builder *builder, struct cursor references)
{
	size_t first = builder->references.count;
	for (uint64_t address, previous = 0; ruby_next_reference(&references, &address); previous = address)
		if (address && address != previous)
			*ARRAY_APPEND(&builder->references) = address;
	*ARRAY_APPEND(&builder->references) = 0;
	return first;
}

static void add_root(struct ruby_builder *builder, const struct ruby_record *record)
{
	append(builder, "", record->root);
	struct node_type type = { .class_name = take_text(builder),
				  .flags = is(record->root, "machine_context") ? TYPE_INCIDENTAL : 0 };
	type.type_name = graph_string(builder->graph, "root");
	struct raw_root root = { graph_add_type(builder->graph, type), add_references(builder, record->references) };
	*ARRAY_APPEND(&builder->roots) = root;
}

static void add_object(struct ruby_builder *builder, const struct ruby_record *record)
{
	struct graph *graph = builder->graph;
	if (is(record->type, "CLASS") || is(record->type, "MODULE") || is(record->type, "ICLASS"))
		add_class(builder, record);
	struct node node = { .address = record->address,
			     .bytes = record->bytes,
			     .type_id = raw_type_of(builder, record),
			     .generation = record->has_generation ? MIN(record->generation + 1, UINT32_MAX) : 0,
			     .edge_end = add_references(builder, record->references),
			     .contents = contents_of(graph, record) };
	builder->unsorted |= graph->nodes.count && graph->nodes.items[graph->nodes.count - 1].address > node.address;
	builder->total_bytes += node.bytes;
	*ARRAY_APPEND(&graph->nodes) = node;
}

bool ruby_builder_add(struct ruby_builder *builder, const struct ruby_record *record, struct error *err)
{
	if (is(record->type, "ROOT"))
		add_root(builder, record);
	else if (record->address >= TOTAL_BYTES_LIMIT)
		builder->graph->skipped_lines++;
	else if (!is(record->type, "NONE") && !is(record->type, "SHAPE")) /* Free slots, and layouts of objects. */
		add_object(builder, record);
	if (builder->graph->nodes.count + builder->roots.count > GRAPH_NODE_LIMIT ||
	    builder->references.count > GRAPH_EDGE_LIMIT)
		return fail(err, "it has more than %s objects or %s references", format_count(GRAPH_NODE_LIMIT).text,
			    format_count(GRAPH_EDGE_LIMIT).text);
	return builder->total_bytes < TOTAL_BYTES_LIMIT || fail(err, "its sizes add up to more than any memory");
}

static const struct ruby_class *find_class(const struct ruby_builder *builder, uint64_t address)
{
	uint32_t id = pair_map_get(&builder->class_ids, address, 0);
	return id ? &builder->classes.items[id - 1] : NULL;
}

/* An anonymous class is shown as Ruby shows it, with its nearest ancestor that has a name. */
static uint32_t class_name(struct ruby_builder *builder, uint64_t address)
{
	uint64_t anonymous = 0;
	uint32_t name = 0;
	for (size_t step = 0; step < ANCESTOR_LIMIT && address && !name; step++) {
		const struct ruby_class *found = find_class(builder, address);
		name = found ? found->name : 0;
		if (!anonymous && !name && !(found && found->transparent && found->superclass))
			anonymous = address;
		address = found ? found->superclass : 0;
	}
	if (!anonymous && name)
		return name;
	buffer_printf(&builder->text, "#<Class:0x%lx>", anonymous);
	if (name)
		buffer_printf(&builder->text, " < %s", graph_text(builder->graph, name));
	return take_text(builder);
}

static void order_objects(struct ruby_builder *builder)
{
	struct graph *graph = builder->graph;
	if (builder->unsorted)
		sort_nodes_by_address(graph->nodes.items, graph->nodes.count);
	size_t kept = 0;
	for (size_t i = 0; i < graph->nodes.count; i++)
		if (!kept || graph->nodes.items[kept - 1].address != graph->nodes.items[i].address)
			graph->nodes.items[kept++] = graph->nodes.items[i];
	graph->skipped_lines += graph->nodes.count - kept;
	graph->object_count = graph->nodes.count = kept;
}

static void resolve_types(struct ruby_builder *builder, const struct address_index *index)
{
	for (size_t i = 0; i < builder->raw_types.count; i++) {
		struct raw_type *raw = &builder->raw_types.items[i];
		struct node_type type = builder->graph->types.items[raw->type_id];
		if (!type.class_name)
			type.class_name = class_name(builder, raw->class_address);
		raw->type_id = graph_add_type(builder->graph, type);
		raw->class_node = address_index_exact(index, raw->class_address);
	}
}

/* Looks all references up in one pass, which lets the memory fetch ahead. Each becomes its node's index plus 1. */
static void resolve_references(struct ruby_builder *builder, const struct address_index *index)
{
	uint64_t *references = builder->references.items;
	for (size_t i = 0; i < builder->references.count; i++) {
		if (i + 2 * LOOKAHEAD < builder->references.count)
			address_index_prefetch(index, references[i + LOOKAHEAD], references[i + 2 * LOOKAHEAD]);
		if (references[i])
			references[i] = (uint64_t)address_index_exact(index, references[i]) + 1;
	}
}

/* `last_holder` has, for each object, the last node that referred to it plus 1: that drops repeats. */
static void add_edge(struct graph *graph, uint32_t *last_holder, uint32_t from, uint32_t to)
{
	if (to == NO_NODE || to == from || last_holder[to] == from + 1)
		return;
	last_holder[to] = from + 1;
	*ARRAY_APPEND(&graph->edges) = to;
}

static void add_edges(struct ruby_builder *builder, uint32_t *last_holder, uint32_t from, size_t first)
{
	for (const uint64_t *target = &builder->references.items[first]; *target; target++) {
		builder->dangling_references += *target - 1 == NO_NODE;
		add_edge(builder->graph, last_holder, from, *target - 1);
	}
}

void ruby_builder_finish(struct ruby_builder *builder)
{
	struct graph *graph = builder->graph;
	order_objects(builder);
	AUTO(address_index_deinit) struct address_index index;
	address_index_init(&index, graph);
	resolve_types(builder, &index);
	resolve_references(builder, &index);
	AUTO_FREE uint32_t *last_holder = must_calloc(graph->object_count + 1, sizeof *last_holder);
	for (uint32_t i = 0; i < graph->object_count; i++) {
		struct node *node = &graph->nodes.items[i];
		const struct raw_type *raw = &builder->raw_types.items[node->type_id];
		add_edges(builder, last_holder, i, node->edge_end);
		add_edge(graph, last_holder, i, raw->class_node);
		node->type_id = raw->type_id;
		node->edge_end = graph->edges.count;
	}
	for (size_t i = 0; i < builder->roots.count; i++) {
		const struct raw_root *root = &builder->roots.items[i];
		add_edges(builder, last_holder, graph->nodes.count, root->first_reference);
		*ARRAY_APPEND(&graph->nodes) =
			(struct node){ .type_id = root->type_id, .edge_end = graph->edges.count };
	}
	if (!builder->roots.count)
		graph_note(graph, true, "The dump has no roots, so every object appears unreachable.");
	if (builder->dangling_references)
		graph_note(
			graph, builder->dangling_references > graph->object_count / 100,
			"References to objects that are not in the dump: %s. A few are normal; many mean that it is cut.",
			format_count((int64_t)builder->dangling_references).text);
}
