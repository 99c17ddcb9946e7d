/* A heap as a graph: objects with a size, class, type and site; the references between them; and named roots.
 * Empty when zeroed. Strings come from the inspected program as they are: escape them on output. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/memory.h"
#include "common/base/string_table.h"

#define NO_NODE UINT32_MAX
#define GRAPH_NODE_LIMIT UINT32_C(500000000)
#define GRAPH_EDGE_LIMIT UINT32_C(4000000000)

enum { GRAPH_CONTENTS_LIMIT_BYTES = 255 };

/* The values of these three enums and the order of the figures are part of the graph file's format. */
enum graph_source { SOURCE_RECORDING, SOURCE_PROCESS, SOURCE_CORE, SOURCE_RUBY, SOURCE_COUNT };

enum type_flag {
	TYPE_CONTAINER = 1,  /* An array, a hash, or a block without a class. */
	TYPE_INTERNAL = 2,   /* Belongs to the virtual machine. */
	TYPE_NAMED = 4,      /* Its contents are its name: a class, a module or a global. */
	TYPE_INCIDENTAL = 8, /* A cache or a register: paths avoid it where they can. */
	/* A Python object. Its contents are the name by which it is held, and then perhaps a NUL and its value as text.
	 */
	TYPE_PYTHON = 16,
};

/* How the allocator's memory is used. All are 0 where unknown. */
enum heap_figure {
	HEAP_USED_BYTES,
	HEAP_FREE_BYTES,
	HEAP_CACHED_BYTES, /* The part of the free bytes that is in tcaches and fastbins. */
	HEAP_TOTAL_BYTES,
	HEAP_RESIDENT_BYTES,
	HEAP_PROCESS_RESIDENT_BYTES,
	HEAP_ARENAS,
	HEAP_MMAPPED_BLOCKS,
	HEAP_FIGURE_COUNT
};

/* What many nodes have in common, stored once. All but the flags are string ids. A root has its name as the class, and
 * a word such as "global" or "stack" as the name of its type. */
struct node_type {
	uint32_t class_name, type_name, site;
	uint32_t stack; /* Frames, innermost first, one a line. */
	uint32_t flags;
};

struct node {
	uint64_t address, bytes;
	uint32_t type_id;
	uint32_t generation; /* Ruby's GC count at allocation, plus 1; 0 if unknown. */
	uint32_t edge_end;   /* Its edges start where those of the node before it end. */
	uint32_t contents;   /* Where its length byte is in `contents`, or 0. */
};

struct graph_note {
	bool warning; /* The figures lack something. */
	uint32_t text;
};

struct graph {
	/* Objects in rising order of address, then roots. Nothing refers to a root. */
	ARRAY(struct node) nodes;
	uint32_t object_count;
	ARRAY(uint32_t) edges;
	ARRAY(struct node_type) types;
	ARRAY(struct graph_note) notes;
	struct buffer contents;
	struct string_table strings;
	struct pair_map type_ids;

	enum graph_source source;
	uint64_t figures[HEAP_FIGURE_COUNT];
	uint64_t skipped_lines;
};

struct edges {
	const uint32_t *begin, *end;
};

void graph_deinit(struct graph *graph);

uint32_t graph_string(struct graph *graph, const char *text);

/* Returns the index of an equal type, or adds it. */
uint32_t graph_add_type(struct graph *graph, struct node_type type);

void graph_note(struct graph *graph, bool warning, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Keeps the first bytes, and returns the value for a node's `contents`. */
uint32_t graph_store_contents(struct graph *graph, const void *bytes, size_t length);

/* Adds a reference to the last root if that has this type, and otherwise to a new root.
 * The objects and their edges must all be there. */
void graph_add_root_edge(struct graph *graph, uint32_t root_type, uint32_t target);

bool graph_has_python_objects(const struct graph *graph);

static inline const char *graph_text(const struct graph *graph, uint32_t string)
{
	return string_table_text(&graph->strings, string);
}

static inline const struct node_type *graph_type_of(const struct graph *graph, uint32_t node)
{
	return &graph->types.items[graph->nodes.items[node].type_id];
}

static inline bool graph_is_root(const struct graph *graph, uint32_t node)
{
	return node >= graph->object_count;
}

static inline struct edges graph_edges(const struct graph *graph, uint32_t node)
{
	if (!graph->edges.items)
		return (struct edges){ 0 };
	return (struct edges){ graph->edges.items + (node ? graph->nodes.items[node - 1].edge_end : 0),
			       graph->edges.items + graph->nodes.items[node].edge_end };
}

/* Valid until more contents are stored. */
static inline const uint8_t *graph_contents(const struct graph *graph, uint32_t node, size_t *length)
{
	static const uint8_t nothing[2];
	uint32_t offset = graph->nodes.items[node].contents;
	const uint8_t *stored = offset ? (const uint8_t *)graph->contents.bytes + offset : nothing;
	*length = stored[0];
	return stored + 1;
}
