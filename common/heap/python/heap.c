#include "common/heap/python/heap.h"

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/lost.h"
#include "common/heap/python/names.h"
#include "common/heap/scan.h"

bool python_heap_find(struct python_heap *heap, struct address_space *space, struct graph *graph)
{
	if (!python_init(&heap->python, space, graph))
		return false;
	python_pools_find(&heap->pools, space, graph);
	return true;
}

void python_heap_deinit(struct python_heap *heap)
{
	python_deinit(&heap->python);
	python_pools_deinit(&heap->pools);
	free(heap->origins);
}

/* Merges pymalloc's blocks in among the others, from the end. Returns the old index of each, or NO_NODE. */
static uint32_t *add_pool_blocks(struct graph *graph, const struct python_pools *pools)
{
	size_t old = graph->object_count, pooled = pools->blocks.count, place = old + pooled;
	uint32_t *origins = must_calloc(place + 1, sizeof *origins),
		 type = graph_add_type(graph, (struct node_type){ 0 });
	ARRAY_RESERVE(&graph->nodes, place);
	graph->nodes.count = graph->object_count = place;
	graph->edges.count = 0;
	while (place--) {
		if (!pooled || (old && graph->nodes.items[old - 1].address > pools->blocks.items[pooled - 1].start)) {
			graph->nodes.items[place] = graph->nodes.items[origins[place] = --old];
		} else {
			struct range block = pools->blocks.items[--pooled];
			graph->nodes.items[place] = (struct node){ .address = block.start,
								   .bytes = block.end - block.start,
								   .type_id = type };
			origins[place] = NO_NODE;
		}
	}
	return origins;
}

/* Gives the roots, and the blocks that are no objects or parts of them, their edges. */
static bool scan_the_rest(const struct python_heap *heap, const struct python_objects *objects,
			  const struct scan_plan *whole, struct error *err)
{
	AUTO_FREE bool *skipped = must_calloc(objects->count + 1, sizeof *skipped);
	for (uint32_t i = 0; i < objects->count; i++)
		skipped[i] = objects->blocks[i].type || objects->blocks[i].owner != NO_NODE;
	AUTO(ranges_deinit) struct ranges not_roots = { 0 };
	ranges_add_all(&not_roots, whole->not_roots);
	ranges_add_all(&not_roots, &heap->pools.memory);
	ranges_settle(&not_roots);
	struct scan_plan plan = *whole;
	plan.not_roots = &not_roots;
	plan.skipped = skipped;
	plan.describe = true;
	return scan_graph(heap->python.graph, &plan, err);
}

/* Numbers the blocks that stay as nodes, and adds the others to their owners. An object takes the allocation of its
 * largest piece, which for a container is where it last grew. Returns the node of each block. */
static uint32_t *fold_parts(struct python_objects *objects, uint32_t *origins)
{
	const struct node *nodes = objects->python->graph->nodes.items;
	uint32_t *node_of = must_calloc(objects->count + 1, sizeof *node_of), count = 0;
	for (uint32_t i = 0; i < objects->count; i++) {
		uint32_t owner = objects->blocks[i].owner;
		node_of[i] = owner == NO_NODE ? count++ : NO_NODE;
		if (owner == NO_NODE)
			continue;
		if (origins[i] != NO_NODE &&
		    (origins[owner] == NO_NODE || nodes[i].bytes > objects->blocks[owner].bytes))
			origins[owner] = origins[i];
		objects->blocks[owner].bytes += objects->blocks[i].bytes;
	}
	for (uint32_t i = 0; i < objects->count; i++)
		if (node_of[i] != NO_NODE)
			origins[node_of[i]] = origins[i];
	return node_of;
}

static void add_edge(struct graph *graph, uint32_t target)
{
	struct node *holder = &graph->nodes.items[graph->nodes.count - 1];
	bool has_edges = graph->edges.count > (graph->nodes.count > 1 ? holder[-1].edge_end : 0);
	if (target != graph->nodes.count - 1 && !(has_edges && graph->edges.items[graph->edges.count - 1] == target))
		*ARRAY_APPEND(&graph->edges) = target;
	holder->edge_end = graph->edges.count;
}

static void add_objects(struct graph *graph, const struct graph *scanned, const struct python_objects *objects,
			const uint32_t *node_of)
{
	for (uint32_t i = 0; i < objects->count; i++) {
		const struct python_block *block = &objects->blocks[i];
		if (node_of[i] == NO_NODE)
			continue;
		struct node *node = ARRAY_APPEND(&graph->nodes);
		*node = scanned->nodes.items[i];
		node->bytes = block->bytes;
		node->edge_end = graph->edges.count;
		for (uint32_t link = python_first_link(objects, i); block->type && link < block->link_end; link++)
			if (python_link_holds(objects, &objects->links.items[link]))
				add_edge(graph, node_of[objects->links.items[link].target]);
		struct edges edges = graph_edges(scanned, i);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			if (python_native_pointer_holds(objects, *edge))
				add_edge(graph, node_of[*edge]);
	}
	graph->object_count = graph->nodes.count;
}

static int compare_link_names(const void *left, const void *right)
{
	const struct python_link *a = left, *b = right;
	return COMPARE(a->name, b->name) ?: COMPARE(a->target, b->target);
}

/* A variable is one root, however many frames have it. */
static void add_locals(struct graph *graph, struct python_objects *objects, const uint32_t *node_of)
{
	size_t first = python_first_link(objects, objects->count);
	if (first < objects->links.count)
		qsort(objects->links.items + first, objects->links.count - first, sizeof *objects->links.items,
		      compare_link_names);
	struct node_type type = { .type_name = graph_string(graph, "frame") };
	for (size_t i = first; i < objects->links.count; i++) {
		const struct python_link *link = &objects->links.items[i];
		type.class_name = link->name;
		if (python_link_holds(objects, link) && (i == first || compare_link_names(link - 1, link) != 0))
			graph_add_root_edge(graph, graph_add_type(graph, type), node_of[link->target]);
	}
}

static void add_roots(struct graph *graph, const struct graph *scanned, const struct python_objects *objects,
		      const uint32_t *node_of)
{
	for (uint32_t root = objects->count; root < scanned->nodes.count; root++) {
		struct edges edges = graph_edges(scanned, root);
		for (const uint32_t *edge = edges.begin; edge != edges.end; edge++)
			if (python_native_pointer_holds(objects, *edge))
				graph_add_root_edge(graph, scanned->nodes.items[root].type_id, node_of[*edge]);
	}
}

/* What only the collector's lists still lead to is not lost, since the next collection may free it. */
static void hold_garbage(struct graph *graph, const struct python_objects *objects, const uint32_t *node_of)
{
	struct node_type type = { .class_name = graph_string(graph, "Python's collector (uncollected garbage, or a "
								    "reference count that is too high)"),
				  .flags = TYPE_INCIDENTAL };
	type.type_name = graph_string(graph, "runtime");
	/* The second round is for those that only a lost block, or an object that is not tracked, leads to. */
	for (enum fate wanted = FATE_LOST_DIRECTLY; wanted <= FATE_LOST_INDIRECTLY; wanted++) {
		AUTO_FREE uint8_t *fates = find_lost(graph);
		for (uint32_t i = 0; i < objects->count; i++)
			if (objects->blocks[i].type && objects->blocks[i].is_tracked && fates[node_of[i]] == wanted)
				graph_add_root_edge(graph, graph_add_type(graph, type), node_of[i]);
	}
}

bool python_heap_scan(struct python_heap *heap, const struct scan_plan *plan, struct error *err)
{
	enum { SPARE_ITEMS = 1 << 27 };
	struct graph *graph = heap->python.graph;
	if (graph->object_count + heap->pools.blocks.count > GRAPH_NODE_LIMIT)
		return fail(err, "the heap has more than %s blocks", format_count(GRAPH_NODE_LIMIT).text);
	heap->origins = add_pool_blocks(graph, &heap->pools);
	/* The spare ones are for containers from before an attach, which are not among the blocks. */
	heap->python.items_left = plan->older_blocks && plan->older_blocks->list.count ? SPARE_ITEMS : 1 << 20;
	for (uint32_t i = 0; i < graph->object_count; i++)
		heap->python.items_left += graph->nodes.items[i].bytes / 2;
	AUTO(python_objects_deinit) struct python_objects objects;
	python_objects_init(&objects, &heap->python);
	if (!scan_the_rest(heap, &objects, plan, err))
		return false;
	if (objects.links.count + graph->edges.count >= GRAPH_EDGE_LIMIT - objects.count)
		return fail(err, "the heap has more than %s references", format_count(GRAPH_EDGE_LIMIT).text);
	if (!heap->python.items_left)
		graph_note(graph, true, "Some of Python's objects are damaged, so references are missing.");
	if (objects.has_torn_deque)
		graph_note(graph, true,
			   "Python was in the middle of changing a deque, so a few of its items may appear lost.");
	AUTO_FREE uint32_t *node_of = fold_parts(&objects, heap->origins);

	AUTO(graph_deinit) struct graph scanned = { .nodes = graph->nodes, .edges = graph->edges };
	memset(&graph->nodes, 0, sizeof graph->nodes);
	memset(&graph->edges, 0, sizeof graph->edges);
	add_objects(graph, &scanned, &objects, node_of);
	add_locals(graph, &objects, node_of);
	add_roots(graph, &scanned, &objects, node_of);
	hold_garbage(graph, &objects, node_of);
	python_name_objects(&objects, node_of);
	return true;
}
