#include "common/heap/python/names.h"

#include <inttypes.h>

#include "common/base/cleanup.h"
#include "common/heap/paths.h"
#include "common/heap/scan.h"

enum { KEY_BYTES = 40 };

struct naming {
	const struct python_objects *objects;
	const uint32_t *node_of;
	struct python *python;
	struct graph *graph;
	struct path_tree paths;
	/* By block. */
	struct name {
		const struct python_link *link; /* The reference that names it, or NULL. */
		uint32_t holder;                /* The block that has the link. */
		uint32_t dict_owner;            /* The object whose attributes it has, or NO_NODE. */
		uint8_t rank;
	} * names;
};

static uint64_t address_of(const struct naming *naming, uint32_t block)
{
	return naming->graph->nodes.items[naming->node_of[block]].address;
}

static enum python_shape shape_of(const struct naming *naming, uint32_t block)
{
	return block == NO_NODE ? SHAPE_OTHER : naming->objects->blocks[block].type->shape;
}

static bool is_namespace(const struct naming *naming, uint32_t block)
{
	return shape_of(naming, block) == SHAPE_MODULE || shape_of(naming, block) == SHAPE_TYPE;
}

/* A key or an index makes sense only after its holder, so it must be that of the path that reports show. A global's
 * name is right wherever it stands. Small shared values would only get that of some constant that happens to equal
 * them. */
static uint8_t rank_of(const struct naming *naming, uint32_t holder, const struct python_link *link)
{
	enum { UNFIT, ON_PATH, GLOBAL, GLOBAL_ON_PATH, OWN_DICT };
	bool is_on_path = naming->paths.parent[naming->node_of[link->target]] == naming->node_of[holder];
	enum python_shape shape = shape_of(naming, link->target);
	bool is_value = shape == SHAPE_STRING || shape == SHAPE_INTEGER;
	if (link->kind == REFERENCE_DICT && (is_on_path || is_namespace(naming, holder)))
		return OWN_DICT;
	if (link->kind == REFERENCE_VALUE && is_namespace(naming, naming->names[holder].dict_owner))
		return is_on_path ? GLOBAL_ON_PATH : is_value ? UNFIT : GLOBAL;
	return is_on_path && (link->kind > REFERENCE_UNNAMED || (link->kind == REFERENCE_GUESS && link->name)) ? ON_PATH
													       : UNFIT;
}

#define FOR_EACH_LINK(link, holder, objects) \
	for (uint32_t holder = 0; (holder) < (objects)->count; (holder)++) \
		for (const struct python_link *(link) = (objects)->links.items + python_first_link(objects, holder); \
		     (objects)->blocks[holder].type && \
		     (link) < (objects)->links.items + (objects)->blocks[holder].link_end; \
		     (link)++)

static void choose_links(struct naming *naming)
{
	const struct python_objects *objects = naming->objects;
	for (uint32_t block = 0; block < objects->count; block++)
		naming->names[block].dict_owner = NO_NODE;
	FOR_EACH_LINK (link, holder, objects)
		if (link->kind == REFERENCE_DICT)
			naming->names[link->target].dict_owner = holder;
	FOR_EACH_LINK (link, holder, objects) {
		struct name *name = &naming->names[link->target];
		uint8_t rank = objects->blocks[link->target].type ? rank_of(naming, holder, link) : 0;
		if (rank > name->rank)
			*name = (struct name){ link, holder, name->dict_owner, rank };
	}
}

/* A module's or a class's own name, or else the object's class. */
static void append_owner(struct buffer *out, const struct naming *naming, uint32_t block)
{
	struct python *python = naming->python;
	const struct python_type *type = naming->objects->blocks[block].type;
	uint64_t address = address_of(naming, block);
	if (type->shape == SHAPE_MODULE) {
		uint64_t name = python_dict_find(python, python_word(python, address + type->dict_offset), "__name__");
		buffer_printf(out, "%s", python_string(python, name, PYTHON_TEXT_BYTES).text);
		return;
	}
	const struct python_type *itself = type->shape == SHAPE_TYPE ? python_type_at(python, address) : NULL;
	buffer_printf(out, "%s", graph_text(naming->graph, (itself ? itself : type)->name));
}

/* Returns false for one of more than 60 bits. */
static bool append_integer(struct buffer *out, struct python *python, uint64_t object)
{
	enum { DIGITS = 24, DIGIT_BITS = 30, TAG_BITS = 3, TAG_NEGATIVE = 2 };
	uint64_t size = python_word(python, object + PYTHON_ITEM_COUNT), digits = python_word(python, object + DIGITS);
	bool is_tagged = python->minor_version >= 12, is_negative = is_tagged ? size & TAG_NEGATIVE : (int64_t)size < 0;
	uint64_t count = is_tagged ? size >> TAG_BITS : is_negative ? -size : size;
	uint64_t value = (count ? (uint32_t)digits : 0) + (count > 1 ? digits >> 32 << DIGIT_BITS : 0);
	if (count <= 2)
		buffer_printf(out, "%s%" PRIu64, is_negative ? "-" : "", value);
	return count <= 2;
}

static void append_key(struct buffer *out, const struct naming *naming, uint64_t key)
{
	const struct python_type *type = python_type_of(naming->python, key);
	buffer_printf(out, "[");
	if (type && type->shape == SHAPE_STRING)
		buffer_printf(out, "'%s'", python_string(naming->python, key, KEY_BYTES).text);
	else if (!type || type->shape != SHAPE_INTEGER || type->is_subclass ||
		 !append_integer(out, naming->python, key))
		buffer_printf(out, "<%s>", type ? graph_text(naming->graph, type->name) : "?");
	buffer_printf(out, "]");
}

/* Returns whether the name is the object's alone, as those of modules, classes and their variables are. */
static bool append_name(struct buffer *out, const struct naming *naming, uint32_t block)
{
	const struct name *name = &naming->names[block];
	const struct python_link *link = name->link;
	if (is_namespace(naming, block)) {
		append_owner(out, naming, block);
		return true;
	}
	if (!link)
		return false;
	uint32_t owner = link->kind == REFERENCE_VALUE ? naming->names[name->holder].dict_owner : name->holder;
	if (link->kind == REFERENCE_ITEM) {
		buffer_printf(out, "[%" PRIu64 "]", link->name);
	} else if (link->kind == REFERENCE_LOCAL || link->kind == REFERENCE_GUESS) {
		buffer_printf(out, "(%s)", graph_text(naming->graph, link->name));
	} else if (owner == NO_NODE) {
		append_key(out, naming, link->name);
	} else {
		append_owner(out, naming, owner);
		if (link->kind == REFERENCE_DICT || link->kind == REFERENCE_MEMBER)
			buffer_printf(out, ".%s",
				      link->kind == REFERENCE_DICT ? "__dict__"
								   : graph_text(naming->graph, link->name));
		else
			buffer_printf(out, ".%s", python_string(naming->python, link->name, PYTHON_TEXT_BYTES).text);
		return is_namespace(naming, owner);
	}
	return false;
}

static void describe(const struct naming *naming, uint32_t block, uint32_t type_name, struct buffer *contents)
{
	const struct python_type *type = naming->objects->blocks[block].type;
	struct node *node = &naming->graph->nodes.items[naming->node_of[block]];
	struct node_type described = { .class_name = type->name, .type_name = type_name, .flags = TYPE_PYTHON };
	contents->length = 0;
	if (append_name(contents, naming, block) && contents->length)
		described.flags |= TYPE_NAMED;
	else if (type->shape >= SHAPE_DICT && type->shape <= SHAPE_SET && !type->is_subclass)
		described.flags |= TYPE_CONTAINER;
	if (type->shape == SHAPE_STRING || type->shape == SHAPE_INTEGER)
		buffer_append(contents, "", 1);
	if (type->shape == SHAPE_STRING)
		buffer_printf(contents, "%s", python_string(naming->python, node->address, SCAN_CONTENTS_BYTES).text);
	else if (type->shape == SHAPE_INTEGER)
		append_integer(contents, naming->python, node->address);
	node->contents = graph_store_contents(naming->graph, contents->bytes, contents->length);
	node->type_id = graph_add_type(naming->graph, described);
}

void python_name_objects(const struct python_objects *objects, const uint32_t *node_of)
{
	struct graph *graph = objects->python->graph;
	struct naming naming = { objects, node_of, objects->python, graph,
				 .names = must_calloc(objects->count + 1, sizeof *naming.names) };
	path_tree_init(&naming.paths, graph);
	choose_links(&naming);
	AUTO(buffer_deinit) struct buffer contents = { 0 };
	uint32_t type_name = graph_string(graph, "python");
	for (uint32_t block = 0; block < objects->count; block++)
		if (objects->blocks[block].type)
			describe(&naming, block, type_name, &contents);
	path_tree_deinit(&naming.paths);
	free(naming.names);
}
