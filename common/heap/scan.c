#include "common/heap/scan.h"

#include <stdlib.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/class_names.h"
#include "common/heap/roots.h"

enum { WORD = sizeof(uint64_t), SHORTEST_TEXT_BYTES = 7, LOOKAHEAD_BLOCKS = 6 };

/* Without these, each block would cost a name to be formatted or demangled. */
struct class_cache {
	struct pair_map by_vtable, by_size; /* To a string id plus 1. */
	uint32_t object_type, text_type, data_type;
};

struct block_scan {
	uint32_t node, previous_target;
};

static void add_block_edge(struct scanner *scanner, uint64_t slot UNUSED, uint32_t target, void *context)
{
	struct block_scan *block = context;
	if (target != block->node && target != block->previous_target)
		*ARRAY_APPEND(&scanner->graph->edges) = target;
	block->previous_target = target;
}

static uint32_t class_by_vtable(struct scanner *scanner, struct class_cache *cache, uint64_t first_word)
{
	if (!space_module_at(scanner->space, first_word))
		return 0;
	uint32_t known = pair_map_get(&cache->by_vtable, first_word, 0);
	if (!known) {
		AUTO_FREE char *name = class_name_from_vtable(scanner->space, first_word);
		known = graph_string(scanner->graph, name ? name : "") + 1;
		pair_map_set(&cache->by_vtable, first_word, 0, known);
	}
	return known - 1;
}

static uint32_t class_by_size(struct scanner *scanner, struct class_cache *cache, uint64_t bytes)
{
	uint32_t known = pair_map_get(&cache->by_size, bytes, 0);
	if (!known) {
		AUTO_FREE char *name = must_format("block-%lu", bytes);
		known = graph_string(scanner->graph, name) + 1;
		pair_map_set(&cache->by_size, bytes, 0, known);
	}
	return known - 1;
}

/* Longer than the bytes of a pointer, which can look like text too. */
static bool starts_with_text(const uint8_t *bytes, size_t length)
{
	size_t printable = 0;
	while (printable < length && ((bytes[printable] >= ' ' && bytes[printable] < 0x7f) ||
				      bytes[printable] == '\n' || bytes[printable] == '\t'))
		printable++;
	return printable >= SHORTEST_TEXT_BYTES && (printable == length || !bytes[printable]);
}

static void describe_block(struct scanner *scanner, struct class_cache *cache, struct node *node)
{
	union {
		uint8_t bytes[SCAN_CONTENTS_BYTES];
		uint64_t first_word;
	} head = { { 0 } };
	size_t length = MIN(node->bytes, sizeof head);
	if (!space_read(scanner->space, node->address, head.bytes, length))
		length = 0;
	node->contents = graph_store_contents(scanner->graph, head.bytes, length);
	struct node_type type = scanner->graph->types.items[node->type_id];
	type.class_name = class_by_vtable(scanner, cache, head.first_word);
	type.type_name = cache->object_type;
	if (!type.class_name) {
		type.class_name = class_by_size(scanner, cache, node->bytes);
		type.flags = TYPE_CONTAINER;
		type.type_name = starts_with_text(head.bytes, length) ? cache->text_type : cache->data_type;
	}
	node->type_id = graph_add_type(scanner->graph, type);
}

/* The targets of small blocks are all over the memory. Looking them up one at a time would wait for each. */
static void prefetch_targets(struct scanner *scanner, uint32_t node)
{
	const struct graph *graph = scanner->graph;
	if (node + 2 * LOOKAHEAD_BLOCKS >= graph->object_count)
		return;
	const struct node *soon = &graph->nodes.items[node + LOOKAHEAD_BLOCKS], *later = soon + LOOKAHEAD_BLOCKS;
	if (later->address - graph->nodes.items[node].address > MACHINE_PAGE_BYTES)
		return;
	for (uint64_t offset = 0; offset < MIN(later->bytes, (uint64_t)SCAN_CONTENTS_BYTES); offset += WORD)
		address_index_prefetch(&scanner->index, space_word(scanner->space, soon->address + offset),
				       space_word(scanner->space, later->address + offset));
}

static void scan_blocks(struct scanner *scanner)
{
	struct graph *graph = scanner->graph;
	struct class_cache cache = { .object_type = graph_string(graph, "object"),
				     .text_type = graph_string(graph, "text"),
				     .data_type = graph_string(graph, "data") };
	for (uint32_t i = 0; i < graph->object_count; i++) {
		struct node *node = &graph->nodes.items[i];
		node->edge_end = graph->edges.count;
		if (scanner->plan->skipped && scanner->plan->skipped[i])
			continue;
		prefetch_targets(scanner, i);
		if (scanner->plan->describe)
			describe_block(scanner, &cache, node);
		/* A block can lie only in memory that is mapped, whatever size an untrusted source gives it. */
		if (node->bytes && (node->bytes <= MACHINE_PAGE_BYTES ||
				    process_maps_find(&scanner->space->maps, node->address + node->bytes - 1)))
			scan_range(scanner, (struct range){ node->address, node->address + node->bytes },
				   add_block_edge, &(struct block_scan){ i, NO_NODE });
		node->edge_end = graph->edges.count;
	}
	pair_map_deinit(&cache.by_vtable);
	pair_map_deinit(&cache.by_size);
}

bool scan_graph(struct graph *graph, const struct scan_plan *plan, struct error *err)
{
	struct scanner scanner = { .graph = graph, .space = plan->space, .plan = plan };
	address_index_init(&scanner.index, graph);
	scan_blocks(&scanner);
	scan_roots(&scanner);
	address_index_deinit(&scanner.index);
	if (scanner.full)
		return fail(err, "the heap has more than %s blocks or %s references",
			    format_count(GRAPH_NODE_LIMIT).text, format_count(GRAPH_EDGE_LIMIT).text);
	if (scanner.unreadable_bytes)
		graph_note(graph, true, "%s of memory could not be read: blocks that only it points to appear lost.",
			   format_bytes((int64_t)scanner.unreadable_bytes).text);
	return true;
}
