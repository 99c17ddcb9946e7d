#include "common/heap/python/objects.h"

#include "common/base/cleanup.h"

enum { LARGEST_PREFIX_BYTES = 32, PREFIX_STEP_BYTES = 16, DEBUG_PREFIX_BYTES = 16 };

/* Under -X dev or PYTHONMALLOC=debug a block starts with its size, a letter and seven guard bytes. One that
 * is too large for a pool has that twice. */
static uint64_t skip_debug_prefix(struct python *python, uint64_t block)
{
	for (int i = 0; i < 2 && python_word(python, block + PYTHON_WORD) >> 8 == 0xfdfdfdfdfdfdfd; i++)
		block += DEBUG_PREFIX_BYTES;
	return block;
}

/* An array of pointers, or an object on a free list, can have a type in the right place, but has no count before it.
 * Where the program is not position-independent, addresses are as small as counts can be. */
static bool is_reference_count(const struct python_objects *objects, uint64_t word)
{
	enum { LOWEST_ADDRESS = 4 << 20 };
	/* From 3.14 the highest 16 bits are flags. */
	if (!(uint32_t)word || (uint16_t)(word >> 32) || (objects->python->minor_version < 14 && word >> 32))
		return false;
	return word < LOWEST_ADDRESS || word % PYTHON_WORD || word >> 30 == 3 ||
	       (address_index_holding(&objects->index, word) == NO_NODE &&
		!space_module_at(objects->python->space, word));
}

/* Returns the address of the object that the block holds, or else the block's. */
static uint64_t recognise(struct python_objects *objects, const struct node *node, struct python_block *block)
{
	struct python *python = objects->python;
	uint64_t start = skip_debug_prefix(python, node->address), end = node->address + node->bytes;
	for (uint64_t object = start; object <= start + LARGEST_PREFIX_BYTES && object + PYTHON_HEAD_BYTES <= end;
	     object += PREFIX_STEP_BYTES) {
		uint64_t count = python_word(python, object);
		const struct python_type *type =
			is_reference_count(objects, count) ? python_type_of(python, object) : NULL;
		if (!type || type->prefix_bytes != object - start)
			continue;
		block->type = type;
		block->reference_count = (uint32_t)count;
		/* The table of interned strings has each as a key and as a value, and does not count those. */
		if (type->shape == SHAPE_STRING && python_string_is_interned(python, object) && count < INT32_MAX)
			block->reference_count += 2;
		block->is_tracked = (type->flags & PYTHON_HAS_GC) && python_word(python, object - PYTHON_GC_LINK_BYTES);
		return object;
	}
	return node->address;
}

static void recognise_all(struct python_objects *objects)
{
	struct graph *graph = objects->python->graph;
	AUTO_FREE uint8_t *shifts = must_calloc(objects->count + 1, sizeof *shifts);
	address_index_init(&objects->index, graph);
	for (uint32_t i = 0; i < objects->count; i++) {
		const struct node *node = &graph->nodes.items[i];
		objects->blocks[i] = (struct python_block){ .bytes = node->bytes, .owner = NO_NODE };
		shifts[i] = recognise(objects, node, &objects->blocks[i]) - node->address;
	}
	address_index_deinit(&objects->index);
	/* The collector's links point before the object, and so from now on to nothing. */
	for (uint32_t i = 0; i < objects->count; i++) {
		graph->nodes.items[i].address += shifts[i];
		graph->nodes.items[i].bytes -= shifts[i];
	}
	address_index_init(&objects->index, graph);
}

struct linker {
	struct python_objects *objects;
	uint32_t holder; /* NO_NODE for a running frame. */
};

static void add_link(void *context, uint64_t address, enum reference_kind kind, uint64_t name)
{
	const struct linker *linker = context;
	struct python_objects *objects = linker->objects;
	uint32_t target = address_index_holding(&objects->index, address);
	if (target == NO_NODE || objects->links.count >= GRAPH_EDGE_LIMIT)
		return;
	struct python_block *block = &objects->blocks[target];
	bool is_inexact = address != objects->python->graph->nodes.items[target].address;
	if (kind != REFERENCE_PART) {
		*ARRAY_APPEND(&objects->links) = (struct python_link){ name, target, kind, is_inexact };
	} else if (target != linker->holder && block->owner == NO_NODE && !(block->type && block->type->prefix_bytes)) {
		/* If it has passed for an object, it was only data that looked like one. */
		block->owner = linker->holder;
		block->type = NULL;
	}
}

static void count_link(struct python_objects *objects, const struct python_link *link)
{
	struct python_block *target = &objects->blocks[link->target];
	if (!link->is_inexact)
		++*(link->kind == REFERENCE_GUESS ? &target->guessed_count : &target->known_count);
}

/* A rotation copies items before it moves the deque's ends. Meanwhile some are missing, and others are there more often
 * than their reference counts allow. This borrows the known counts, which must still be 0. */
static bool is_torn_deque(struct python_objects *objects, uint32_t holder)
{
	const struct python_block *deque = &objects->blocks[holder];
	if (!deque->type || deque->type->shape != SHAPE_DEQUE)
		return false;
	bool is_torn = false;
	for (uint32_t i = python_first_link(objects, holder); i < deque->link_end; i++) {
		struct python_block *item = &objects->blocks[objects->links.items[i].target];
		if (objects->links.items[i].kind == REFERENCE_ITEM && item->type)
			is_torn |= ++item->known_count > item->reference_count;
	}
	for (uint32_t i = python_first_link(objects, holder); i < deque->link_end; i++)
		objects->blocks[objects->links.items[i].target].known_count = 0;
	return is_torn;
}

void python_objects_init(struct python_objects *objects, struct python *python)
{
	struct graph *graph = python->graph;
	*objects = (struct python_objects){ .python = python, .count = graph->object_count };
	objects->blocks = must_calloc(objects->count + 1, sizeof *objects->blocks);
	recognise_all(objects);
	struct linker linker = { objects, 0 };
	const struct reference_sink sink = { add_link, &linker };
	for (; linker.holder < objects->count; linker.holder++) {
		const struct node *node = &graph->nodes.items[linker.holder];
		struct python_block *block = &objects->blocks[linker.holder];
		if (block->type)
			python_list_references(python, node->address, node->address + node->bytes, block->type, &sink);
		block->link_end = objects->links.count;
		objects->has_torn_deque |= is_torn_deque(objects, linker.holder);
	}
	linker.holder = NO_NODE;
	python_list_running_frames(python, &sink);
	for (uint32_t i = 0; i < objects->count; i++) {
		struct python_block *block = &objects->blocks[i];
		if (block->owner != NO_NODE && !objects->blocks[block->owner].type)
			block->owner = NO_NODE;
		for (uint32_t link = python_first_link(objects, i); block->type && link < block->link_end; link++)
			count_link(objects, &objects->links.items[link]);
	}
	for (size_t link = python_first_link(objects, objects->count); link < objects->links.count; link++)
		count_link(objects, &objects->links.items[link]);
}

void python_objects_deinit(struct python_objects *objects)
{
	address_index_deinit(&objects->index);
	free(objects->blocks);
	free(objects->links.items);
}

bool python_link_holds(const struct python_objects *objects, const struct python_link *link)
{
	const struct python_block *target = &objects->blocks[link->target];
	if (target->owner != NO_NODE)
		return false;
	if (!target->type || link->kind != REFERENCE_GUESS)
		return true;
	return link->is_inexact ? python_native_pointer_holds(objects, link->target)
				: target->known_count != target->reference_count;
}

/* A sum above the count shows that some guess was wrong, but not which, so then nothing is ruled out. */
bool python_native_pointer_holds(const struct python_objects *objects, uint32_t target)
{
	const struct python_block *block = &objects->blocks[target];
	if (block->owner != NO_NODE)
		return false;
	return !block->type || (block->known_count != block->reference_count &&
				block->known_count + block->guessed_count != block->reference_count);
}
