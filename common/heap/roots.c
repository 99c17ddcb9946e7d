#include "common/heap/roots.h"

#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/heap/data_symbols.h"
#include "common/heap/inner_stack.h"

struct root_scan {
	struct scanner *scanner;
	struct ranges covered;    /* What other mappings leave out: it is no root, or has been one already. */
	uint32_t *last_root_type; /* For each object, plus 1, so that a root refers to it once. */
	uint32_t type;
	bool has_inner_stack;
	/* These describe the next root. It gets its type only once it turns out to point to a block. */
	char *name;
	const char *sort;
	uint32_t flags;
	/* Of the module whose globals are being scanned. */
	const char *module_name, *symbol;
};

/* Takes ownership of the name. */
static void name_root(struct root_scan *roots, const char *sort, uint32_t flags, char *name)
{
	free(roots->name);
	roots->name = name;
	roots->sort = sort;
	roots->flags = flags;
}

static void define_root(struct root_scan *roots, struct graph *graph)
{
	struct node_type type = { .class_name = graph_string(graph, roots->name), .flags = roots->flags };
	type.type_name = graph_string(graph, roots->sort);
	roots->type = graph_add_type(graph, type);
	free(TAKE(roots->name));
}

static void add_reference(struct scanner *scanner, uint64_t slot UNUSED, uint32_t target, void *context)
{
	struct root_scan *roots = context;
	if (roots->name)
		define_root(roots, scanner->graph);
	if (roots->last_root_type[target] == roots->type + 1)
		return;
	roots->last_root_type[target] = roots->type + 1;
	graph_add_root_edge(scanner->graph, roots->type, target);
}

static void name_global(struct root_scan *roots, const char *symbol)
{
	AUTO_FREE char *readable = symbol ? demangle_data_name(symbol) : NULL;
	roots->symbol = symbol;
	name_root(roots, "global", 0,
		  readable ? must_format("%s in %s", readable, roots->module_name)
			   : must_format("data of %s", roots->module_name));
}

static void add_global_reference(struct scanner *scanner, uint64_t slot, uint32_t target, void *context)
{
	struct root_scan *roots = context;
	const char *symbol = scanner->plan->describe ? space_data_symbol(scanner->space, slot) : NULL;
	if (symbol != roots->symbol)
		name_global(roots, symbol);
	add_reference(scanner, slot, target, roots);
}

/* A block is no root, wherever its allocator has put it. */
static void scan_between_blocks(struct root_scan *roots, struct range range, reference_visitor *visit)
{
	struct scanner *scanner = roots->scanner;
	uint32_t node = address_index_floor(&scanner->index, range.start);
	for (node = node == NO_NODE ? 0 : node; node < scanner->graph->object_count; node++) {
		struct node block = scanner->graph->nodes.items[node];
		if (block.address >= range.end)
			break;
		scan_range(scanner, (struct range){ range.start, block.address }, visit, roots);
		range.start = MAX(range.start, block.address + block.bytes);
	}
	scan_range(scanner, range, visit, roots);
}

static void scan_uncovered(struct root_scan *roots, struct range range, reference_visitor *visit)
{
	for (struct range part; ranges_next_outside(&roots->covered, &range, &part);)
		scan_between_blocks(roots, part, visit);
}

static void scan_globals(struct root_scan *roots)
{
	const struct address_space *space = roots->scanner->space;
	for (size_t i = 0; i < space->modules.count; i++) {
		const struct space_module *module = &space->modules.items[i];
		if (module_allocator_name(module))
			continue;
		roots->module_name = path_base_name(module->path);
		name_global(roots, NULL);
		/* Segments can have holes between them. */
		const struct mapping *mapping = process_maps_find(&space->maps, module->data.start);
		const struct mapping *end = space->maps.mappings.items + space->maps.mappings.count;
		for (; mapping < end && mapping->start < module->data.end; mapping++)
			if (mapping->anonymous_bytes + mapping->swapped_bytes)
				scan_uncovered(roots,
					       (struct range){ MAX(mapping->start, module->data.start),
							       MIN(mapping->end, module->data.end) },
					       add_global_reference);
	}
	for (size_t i = 0; i < space->modules.count; i++)
		ranges_add(&roots->covered, space->modules.items[i].image.start, space->modules.items[i].image.end);
	ranges_settle(&roots->covered);
}

static char *thread_part_name(const char *part, const struct thread_state *state)
{
	if (*state->name)
		return must_format("%s of thread %d (%s)", part, state->tid, state->name);
	return must_format("%s of thread %d", part, state->tid);
}

/* A thread whose call is to be restarted is at the instruction, and not after it. */
static bool is_in_system_call(struct address_space *space, const struct thread_state *state)
{
	uint32_t wanted = space->processor->system_call_instruction, code[2];
	return state->system_call >= 0 ||
	       (wanted && space_read(space, state->program_counter - sizeof *code, code, sizeof code) &&
		(code[0] == wanted || code[1] == wanted));
}

/* A thread that called into libc to wait has nothing below its stack pointer, and nothing in the vector registers that
 * calls do not preserve. */
static bool waits_in_libc(struct address_space *space, const struct thread_state *state)
{
	const struct space_module *module = space_module_at(space, state->program_counter);
	return state->at_call || (module && module_is_libc(module) && is_in_system_call(space, state));
}

static void scan_stack(struct root_scan *roots, const struct thread_layout *thread)
{
	const struct thread_state *state = thread->state;
	struct range live = thread->stack;
	if (range_contains(live, thread->storage.start))
		live.end = thread->storage.start;
	/* While it runs on another stack, there is no telling how much of its own is in use. */
	bool is_on_own = range_contains(live, state->stack_pointer);
	if (is_on_own && inner_stack_is_likely(roots->scanner->space, live, state->stack_pointer))
		roots->has_inner_stack = true;
	else if (is_on_own)
		live.start = MAX(live.start, state->stack_pointer - (waits_in_libc(roots->scanner->space, state)
									     ? 0
									     : state->processor->red_zone_bytes));
	name_root(roots, "stack", 0, thread_part_name("stack", state));
	scan_range(roots->scanner, live, add_reference, roots);
}

static void scan_storage(struct root_scan *roots, const struct thread_layout *thread)
{
	name_root(roots, "thread-local", 0,
		  thread->state ? thread_part_name("storage", thread->state)
				: must_strdup("descriptor of an ended thread"));
	scan_range(roots->scanner, thread->live_storage, add_reference, roots);
}

static void scan_register(struct root_scan *roots, const struct thread_state *state, const char *name, uint64_t value)
{
	uint32_t target = address_index_holding(&roots->scanner->index, value & state->processor->address_mask);
	if (target == NO_NODE)
		return;
	name_root(roots, "register", TYPE_INCIDENTAL, thread_part_name(name, state));
	add_reference(roots->scanner, 0, target, roots);
}

static void scan_registers(struct root_scan *roots, const struct thread_state *state)
{
	const struct processor *processor = state->processor;
	for (size_t i = 0; i < processor->general_count; i++)
		if (processor->general_names[i])
			scan_register(roots, state, processor->general_names[i], state->general[i]);
	bool waits = waits_in_libc(roots->scanner->space, state);
	for (size_t i = 0; i < (waits ? processor->preserved_vector_count : VECTOR_STATE_WORDS); i++)
		scan_register(roots, state, "vector registers",
			      state->vector[waits ? processor->first_preserved_vector_word + 2 * i : i]);
}

static bool may_hold_pointers(const struct mapping *mapping)
{
	if (mapping->device || strncmp(mapping->path, "[v", 2) == 0)
		return false;
	if (mapping->shared)
		return mapping->writable && mapping->resident_bytes + mapping->swapped_bytes;
	return mapping->anonymous_bytes + mapping->swapped_bytes;
}

static void scan_mapping(struct root_scan *roots, const struct mapping *mapping)
{
	const struct ranges *only = mapping_is_anonymous(mapping) ? roots->scanner->plan->only_anonymous : NULL;
	name_root(roots, "mapping", 0,
		  must_format("%s at 0x%lx", *mapping->path ? mapping->path : "anonymous memory", mapping->start));
	if (!only) {
		scan_uncovered(roots, (struct range){ mapping->start, mapping->end }, add_reference);
		return;
	}
	for (size_t i = 0; i < only->list.count && only->list.items[i].start < mapping->end; i++) {
		struct range own = only->list.items[i];
		scan_uncovered(roots, (struct range){ MAX(own.start, mapping->start), MIN(own.end, mapping->end) },
			       add_reference);
	}
}

static void scan_other_memory(struct root_scan *roots)
{
	const struct scan_plan *plan = roots->scanner->plan;
	for (size_t i = 0; i < plan->space->maps.mappings.count; i++)
		if (may_hold_pointers(&plan->space->maps.mappings.items[i]))
			scan_mapping(roots, &plan->space->maps.mappings.items[i]);
	if (!plan->older_blocks)
		return;
	name_root(roots, "older", 0, must_strdup("blocks that were not recorded"));
	for (size_t i = 0; i < plan->older_blocks->list.count; i++)
		scan_between_blocks(roots, plan->older_blocks->list.items[i], add_reference);
}

void scan_roots(struct scanner *scanner)
{
	const struct thread_layout *threads = scanner->plan->threads->list.items;
	size_t thread_count = scanner->plan->threads->list.count;
	struct root_scan roots = { .scanner = scanner,
				   .last_root_type = must_calloc(scanner->graph->object_count + 1, sizeof(uint32_t)) };
	ranges_add_all(&roots.covered, scanner->plan->not_roots);
	for (size_t i = 0; i < thread_count; i++) {
		ranges_add(&roots.covered, threads[i].stack.start, threads[i].stack.end);
		ranges_add(&roots.covered, threads[i].storage.start, threads[i].storage.end);
	}
	ranges_settle(&roots.covered);

	scan_globals(&roots);
	for (size_t i = 0; i < thread_count; i++) {
		scan_storage(&roots, &threads[i]);
		if (threads[i].state)
			scan_stack(&roots, &threads[i]);
	}
	if (roots.has_inner_stack)
		graph_note(
			scanner->graph, true,
			"A thread may be running on a stack within its own, so its finished frames count as holders too: "
			"more may be lost than is shown.");
	scan_other_memory(&roots);
	for (size_t i = 0; i < thread_count; i++)
		if (threads[i].state)
			scan_registers(&roots, threads[i].state);
	ranges_deinit(&roots.covered);
	free(roots.last_root_type);
	free(roots.name);
}
