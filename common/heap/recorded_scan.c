#include "common/heap/recorded_scan.h"

#include "common/base/cleanup.h"
#include "common/base/units.h"
#include "common/heap/address_index.h"
#include "common/heap/glibc/heap.h"
#include "common/heap/live_process.h"
#include "common/heap/musl/heap.h"
#include "common/heap/python/heap.h"
#include "common/heap/scan.h"
#include "common/protocol/wire.h"

/* The process is let go and stopped again while a thread is caught in the middle of something. */
enum { STOP_ATTEMPTS = 50, PATIENCE_MS = 500, RETRY_PAUSE_US = 200, RESIZE_FRAMES_BYTES = 2048 };

struct attempt {
	const struct recorded_scan *scan;
	bool is_retry;
	bool has_other_allocator; /* Than that of glibc, in a library or built in. */
	struct stopped_process process;
	struct recorded_state state;
	struct address_space space;
	struct thread_layouts threads;
	struct glibc_heap heap;
	struct python_heap python;
	struct ranges not_roots, older_blocks;
};

static void attempt_deinit(struct attempt *attempt)
{
	process_release(&attempt->process);
	ranges_deinit(&attempt->state.own_mappings);
	ranges_deinit(&attempt->state.resizing);
	ranges_deinit(&attempt->not_roots);
	ranges_deinit(&attempt->older_blocks);
	python_heap_deinit(&attempt->python);
	glibc_heap_deinit(&attempt->heap);
	thread_layouts_deinit(&attempt->threads);
	space_deinit(&attempt->space);
}

/* The frames of `exit` lie where those of finished calls were, and their unused slots still hold old pointers. */
static void step_out_of_exit(struct address_space *space, const struct exiting_thread *exiting)
{
	for (size_t i = 0; exiting->thread_pointer && i < space->threads.count; i++)
		if (space->threads.items[i].thread_pointer == exiting->thread_pointer)
			thread_state_set_caller(&space->threads.items[i], exiting->stack_pointer, exiting->preserved);
}

static bool stop_and_look(struct attempt *attempt, struct error *err)
{
	const struct recorded_scan *scan = attempt->scan;
	if (!process_stop(&attempt->process, scan->pid, err) ||
	    (attempt->is_retry && !process_step_out_of_libc(&attempt->process, err)) ||
	    !scan->view.catch_up(scan->view.context, &attempt->state, err) ||
	    !live_process_open(&attempt->process, &attempt->space, err))
		return false;
	step_out_of_exit(&attempt->space, &scan->exiting);
	if (musl_find_module(&attempt->space)) {
		musl_threads_find(&attempt->threads, &attempt->space);
		musl_heap_walk(&attempt->heap, &attempt->space);
	} else {
		thread_layouts_find(&attempt->threads, &attempt->space);
		glibc_heap_walk(&attempt->heap, &attempt->space, &attempt->threads);
	}
	return true;
}

static bool is_good_moment(const struct attempt *attempt)
{
	/* An arena that a thread is setting up or growing may look like none for a moment. */
	return !attempt->state.resizing.list.count && attempt->heap.state != HEAP_UNRECOGNISED &&
	       (attempt->heap.state != HEAP_DAMAGED || attempt->state.has_every_block);
}

static void exclude_profiler(struct attempt *attempt)
{
	const struct address_space *space = &attempt->space;
	const struct space_module *library = space_module_named(space, PRELOAD_FILE_NAME);
	if (library)
		ranges_add(&attempt->not_roots, library->image.start, library->image.end);
	for (size_t i = 0; i < space->maps.mappings.count; i++) {
		const struct mapping *mapping = &space->maps.mappings.items[i];
		if ((mapping->wiped_on_fork && !ranges_contain(&attempt->state.own_mappings, mapping->start)) ||
		    strncmp(mapping->path, "/memfd:heaptrack", strlen("/memfd:heaptrack")) == 0)
			ranges_add(&attempt->not_roots, mapping->start, mapping->end);
	}
}

/* Chunks that are in use with no recorded block in them. Both lists are in rising order. */
static void find_older_blocks(struct attempt *attempt, const struct graph *graph)
{
	uint32_t node = 0;
	for (size_t i = 0; i < attempt->heap.blocks.count; i++) {
		struct range chunk = attempt->heap.blocks.items[i];
		while (node < graph->object_count && graph->nodes.items[node].address < chunk.start)
			node++;
		if (node == graph->object_count || graph->nodes.items[node].address >= chunk.end)
			ranges_add(&attempt->older_blocks, chunk.start, chunk.end);
	}
}

static void add_if_resized(struct attempt *attempt, uint64_t word, uint64_t bytes)
{
	const struct mapping *mapping = process_maps_find(&attempt->space.maps, word);
	if (mapping && mapping_is_anonymous(mapping) && !ranges_contain(&attempt->not_roots, word))
		ranges_add(&attempt->older_blocks, word, MIN(word + bytes, mapping->end));
}

/* Inside realloc, the contents are at the old place or at a new one that only the thread knows of yet. */
static void add_resized_blocks(struct attempt *attempt)
{
	uint64_t bytes = 0;
	for (size_t i = 0; i < attempt->state.resizing.list.count; i++) {
		struct range old = attempt->state.resizing.list.items[i];
		bytes = MAX(bytes, old.end - old.start);
		add_if_resized(attempt, old.start, old.end - old.start);
	}
	for (size_t i = 0; bytes && i < attempt->space.threads.count; i++) {
		const struct thread_state *thread = &attempt->space.threads.items[i];
		for (size_t k = 0; k < thread->processor->general_count; k++)
			add_if_resized(attempt, thread->general[k], bytes);
		for (uint64_t offset = 0; offset < RESIZE_FRAMES_BYTES; offset += sizeof offset)
			add_if_resized(attempt, space_word(&attempt->space, thread->stack_pointer + offset), bytes);
	}
}

static bool has_block_outside_heap(const struct attempt *attempt, const struct graph *graph)
{
	for (uint32_t node = 0; node < graph->object_count; node++)
		if (!ranges_contain(&attempt->heap.memory, graph->nodes.items[node].address))
			return true;
	return false;
}

/* An allocator may hand out the bytes of a global array. Returns whether it has. */
static bool exclude_blocks_in_modules(struct attempt *attempt, const struct graph *graph)
{
	size_t earlier_count = attempt->not_roots.list.count;
	for (size_t i = 0; i < attempt->space.modules.count; i++) {
		const struct elf_image *image = &attempt->space.modules.items[i].image;
		const struct node *end = graph->nodes.items + graph->object_count;
		const struct node *node =
			graph->nodes.items + ARRAY_PARTITION_POINT(&graph->nodes, item->address < image->start);
		for (; node < end && node->address < image->end; node++)
			ranges_add(&attempt->not_roots, node->address, MIN(node->address + node->bytes, image->end));
	}
	return attempt->not_roots.list.count != earlier_count;
}

/* Decides what else holds blocks, and returns the only anonymous memory that does, or NULL for all of it. */
static const struct ranges *plan_roots(struct attempt *attempt, struct graph *graph)
{
	const struct recorded_state *state = &attempt->state;
	bool outside = has_block_outside_heap(attempt, graph), sound = attempt->heap.state == HEAP_SOUND;
	bool glibc = (sound || attempt->heap.state == HEAP_DAMAGED) && !(outside && attempt->has_other_allocator);
	bool walked = glibc && sound;
	ranges_settle(&attempt->state.own_mappings);
	exclude_profiler(attempt);
	if (outside && graph->object_count && exclude_blocks_in_modules(attempt, graph))
		graph_note(graph, true,
			   "The allocator's blocks lie among global variables, so its free memory counts as a holder: "
			   "more may be lost than is shown.");
	ranges_settle(&attempt->not_roots);
	if (walked)
		find_older_blocks(attempt, graph);
	else if (state->has_every_block)
		add_resized_blocks(attempt);
	ranges_settle(&attempt->older_blocks);
	if (walked || state->has_every_block)
		ranges_add_all(&attempt->not_roots, &attempt->heap.memory);
	ranges_settle(&attempt->not_roots);

	if (!walked && !state->has_every_block && graph->object_count)
		graph_note(
			graph, true,
			"Older blocks cannot be told from free memory %s, so both count as holders: more may be lost than "
			"is shown.",
			glibc ? "in a damaged heap" : "with this allocator");
	else if (!walked && state->resizing.list.count)
		graph_note(graph, true, "A thread was inside realloc, so more may be lost than is shown.");
	else if (glibc && outside)
		graph_note(
			graph, true,
			"Some blocks lie outside the part of the C library's heap that was found, so free memory near them "
			"counts as a holder: more may be lost than is shown.");
	glibc_heap_note_version(&attempt->heap, graph);
	return !glibc && state->has_every_block ? &state->own_mappings : NULL;
}

/* The loader and other allocators keep track of their own blocks in memory that is left out with the allocator's. */
static void hold_bookkeeping(const struct attempt *attempt, struct graph *graph)
{
	const struct recording_view *view = &attempt->scan->view;
	struct node_type type = { .class_name = graph_string(graph, "the loader's and the allocator's records") };
	type.type_name = graph_string(graph, "runtime");
	uint32_t root_type = graph_add_type(graph, type);
	for (uint32_t node = 0; node < graph->object_count; node++) {
		if (attempt->python.origins &&
		    (attempt->python.origins[node] == NO_NODE || (graph_type_of(graph, node)->flags & TYPE_PYTHON)))
			continue;
		const struct space_module *caller =
			space_module_at(&attempt->space, view->caller_of(view->context, &graph->nodes.items[node]));
		if (caller && (module_is_loader(caller) || module_allocator_name(caller)))
			graph_add_root_edge(graph, root_type, node);
	}
}

/* The recording's figures are of its blocks, so Python's objects take their place only once those are counted. */
static bool scan_python_objects(struct attempt *attempt, struct graph *graph, const struct scan_plan *plan,
				struct error *err)
{
	const struct recording_view *view = &attempt->scan->view;
	size_t note_count = graph->notes.count;
	if (!python_heap_scan(&attempt->python, plan, err))
		return false;
	/* A second scan repeats the notes of the first. */
	for (size_t i = graph->notes.count; i-- > note_count;)
		for (size_t k = 0; k < note_count && i < graph->notes.count; k++)
			if (graph->notes.items[k].text == graph->notes.items[i].text)
				graph->notes.items[i] = graph->notes.items[--graph->notes.count];
	if (space_other_allocator(&attempt->space) || plan->only_anonymous)
		hold_bookkeeping(attempt, graph);
	view->renumber(view->context, attempt->python.origins, graph->object_count);
	return true;
}

static bool build_graph(struct attempt *attempt, struct graph *graph, struct error *err)
{
	const struct recording_view *view = &attempt->scan->view;
	graph->source = SOURCE_RECORDING;
	graph_add_type(graph, (struct node_type){ 0 });
	view->add_blocks(view->context, graph);
	if (graph->nodes.count > GRAPH_NODE_LIMIT)
		return fail(err, "more than %s blocks are live", format_count(GRAPH_NODE_LIMIT).text);
	attempt->has_other_allocator = attempt->scan->has_named_allocator || space_other_allocator(&attempt->space) ||
				       space_built_in_allocator(&attempt->space);
	/* The allocator's variables would pass for globals, and hold lost blocks. */
	if (attempt->heap.state == HEAP_UNRECOGNISED && graph->nodes.count && !attempt->has_other_allocator)
		return fail(
			err,
			"the heap of this process's C library has a layout that heaptrack does not know; use a newer heaptrack");
	graph->object_count = graph->nodes.count;
	sort_nodes_by_address(graph->nodes.items, graph->nodes.count);
	bool is_python = attempt->scan->describe && python_heap_find(&attempt->python, &attempt->space, graph);
	struct scan_plan plan = { .space = &attempt->space,
				  .threads = &attempt->threads,
				  .not_roots = &attempt->not_roots,
				  .only_anonymous = plan_roots(attempt, graph),
				  .older_blocks = &attempt->older_blocks,
				  .describe = attempt->scan->describe && !is_python };
	if (!scan_graph(graph, &plan, err))
		return false;
	if (attempt->has_other_allocator || plan.only_anonymous)
		hold_bookkeeping(attempt, graph);
	else if (attempt->heap.state == HEAP_SOUND)
		memcpy(graph->figures, attempt->heap.figures, sizeof graph->figures);
	live_process_note_watched(&attempt->process, graph);
	view->inspect(view->context, graph, &attempt->space);
	return !is_python || scan_python_objects(attempt, graph, &plan, err);
}

bool scan_recorded_process(struct graph *graph, const struct recorded_scan *scan, struct error *err)
{
	uint64_t deadline_ms = monotonic_ms() + PATIENCE_MS;
	for (unsigned number = 1;; number++, usleep(RETRY_PAUSE_US)) {
		AUTO(attempt_deinit)
		struct attempt attempt = { .scan = scan, .is_retry = number > 1, .process = PROCESS_NOT_STOPPED };
		if (!stop_and_look(&attempt, err))
			return target_blame_end(&attempt.process.target, err);
		if (is_good_moment(&attempt) || number == STOP_ATTEMPTS || monotonic_ms() > deadline_ms)
			return (build_graph(&attempt, graph, err) &&
				target_check_same_program(&attempt.process.target, err)) ||
			       target_blame_end(&attempt.process.target, err);
	}
}
