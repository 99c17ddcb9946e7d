/* The graph of glibc's heap in a process or a core file. */
#include <signal.h>

#include "analyze/graph/sources/core_file.h"
#include "analyze/graph/sources/load.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/heap/glibc/heap.h"
#include "common/heap/live_process.h"
#include "common/heap/musl/heap.h"
#include "common/heap/python/heap.h"
#include "common/heap/scan.h"

/* A heap that is locked or looks damaged may only have a thread at work in it. */
enum { WALK_ATTEMPTS = 5, LOCKED_AND_DAMAGED_ATTEMPTS = 16, RETRY_PAUSE_US = 500 };

/* Less than this outside the heap is what any process has. */
enum { UNEXPLAINED_BYTES = 1 << 20 };

struct inspection {
	struct address_space space;
	struct thread_layouts threads;
	struct glibc_heap heap;
	struct python_heap python;
};

static void inspection_deinit(struct inspection *inspection)
{
	python_heap_deinit(&inspection->python);
	glibc_heap_deinit(&inspection->heap);
	thread_layouts_deinit(&inspection->threads);
	space_deinit(&inspection->space);
}

static void walk(struct inspection *inspection)
{
	thread_layouts_find(&inspection->threads, &inspection->space);
	glibc_heap_walk(&inspection->heap, &inspection->space, &inspection->threads);
}

/* Written anonymous memory that is neither glibc's heap, Python's, a stack nor a module's. It is all that shows of an
 * allocator in a stripped program. */
static uint64_t unexplained_bytes(struct inspection *inspection)
{
	struct address_space *space = &inspection->space;
	AUTO(ranges_deinit) struct ranges known = { 0 };
	ranges_add_all(&known, &inspection->heap.memory);
	ranges_add_all(&known, &inspection->python.pools.memory);
	for (size_t i = 0; i < inspection->threads.list.count; i++)
		ranges_add(&known, inspection->threads.list.items[i].stack.start,
			   inspection->threads.list.items[i].stack.end);
	for (size_t i = 0; i < space->modules.count; i++)
		ranges_add(&known, space->modules.items[i].image.start, space->modules.items[i].image.end);
	ranges_settle(&known);
	uint64_t bytes = 0;
	for (size_t i = 0; i < space->maps.mappings.count; i++) {
		const struct mapping *mapping = &space->maps.mappings.items[i];
		if (!mapping_is_anonymous(mapping) || !mapping->writable || mapping->wiped_on_fork)
			continue;
		for (struct range rest = { mapping->start, mapping->end }, part;
		     ranges_next_outside(&known, &rest, &part);)
			for (uint64_t page = ALIGN_UP(part.start, MACHINE_PAGE_BYTES); page < part.end;
			     page = space_next_page(space, page))
				bytes += space_page_state(space, page) & PAGE_WRITTEN ? MACHINE_PAGE_BYTES : 0;
	}
	return bytes;
}

static bool check_allocator(struct graph *graph, struct inspection *inspection, struct error *err)
{
	const struct glibc_heap *heap = &inspection->heap;
	const char *other = space_other_allocator(&inspection->space),
		   *own = space_built_in_allocator(&inspection->space);
	bool has_heap = heap->state == HEAP_SOUND || heap->state == HEAP_DAMAGED;
	if (!has_heap && musl_find_module(&inspection->space))
		return fail(
			err,
			"the process uses musl, and only glibc's heap can be walked: record it with heaptrack --graph");
	if (!has_heap && other)
		return fail(
			err,
			"the process uses %s, and only glibc's heap can be walked: record it with heaptrack --graph",
			other);
	if (!has_heap && own)
		return fail(err,
			    "the program has an allocator built in (%s), and only glibc's heap can be walked: "
			    "record it with heaptrack --graph",
			    own);
	if (heap->state == HEAP_UNUSED)
		return fail(err, "found no glibc heap: the process has allocated nothing or uses another allocator");
	if (!has_heap)
		return fail(
			err,
			"found no glibc heap: the process has no glibc, or one whose layout heaptrack does not know");
	uint64_t outside_bytes = unexplained_bytes(inspection);
	if (other)
		graph_note(graph, true, "The process also has %s, whose blocks are not in the graph.", other);
	else if (own)
		graph_note(
			graph, true,
			"The program has an allocator built in (%s). Its blocks are not in the graph, and any of them may be lost.",
			own);
	else if (heap->state == HEAP_SOUND &&
		 outside_bytes > MAX((uint64_t)UNEXPLAINED_BYTES, 4 * heap->figures[HEAP_TOTAL_BYTES]))
		graph_note(
			graph, true,
			"Most of the process's memory (%s) lies outside glibc's heap. If another allocator has blocks there, they are not in the graph.",
			format_bytes((int64_t)outside_bytes).text);
	glibc_heap_note_version(heap, graph);
	return true;
}

static bool check_heap(struct graph *graph, const struct glibc_heap *heap, struct error *err)
{
	if (heap->state == HEAP_DAMAGED)
		return fail(err, "%s%s", heap->problem.text,
			    heap->locked ? "; or else a thread was in the middle of changing it" : "");
	if (heap->blocks.count > GRAPH_NODE_LIMIT)
		return fail(err, "the heap has more than %s blocks", format_count(GRAPH_NODE_LIMIT).text);
	if (heap->locked)
		graph_note(graph, true, "A thread was inside the allocator: a few free chunks may appear as blocks.");
	if (heap->unfound_mmapped_bytes)
		graph_note(graph, true, "The mmapped blocks that were found are %s %s than glibc counts.",
			   format_bytes(llabs(heap->unfound_mmapped_bytes)).text,
			   heap->unfound_mmapped_bytes > 0 ? "less" : "more");
	return true;
}

static bool build_graph(struct graph *graph, struct inspection *inspection, struct error *err)
{
	struct glibc_heap *heap = &inspection->heap;
	memcpy(graph->figures, heap->figures, sizeof graph->figures);
	uint32_t type = graph_add_type(graph, (struct node_type){ 0 });
	for (size_t i = 0; i < heap->blocks.count; i++) {
		struct range block = heap->blocks.items[i];
		*ARRAY_APPEND(&graph->nodes) =
			(struct node){ .address = block.start, .bytes = block.end - block.start, .type_id = type };
	}
	graph->object_count = graph->nodes.count;
	bool is_python = heap->state == HEAP_SOUND && heap->blocks.count <= GRAPH_NODE_LIMIT &&
			 python_heap_find(&inspection->python, &inspection->space, graph);
	if (!check_allocator(graph, inspection, err) || !check_heap(graph, heap, err))
		return false;
	struct scan_plan plan = { .space = &inspection->space,
				  .threads = &inspection->threads,
				  .not_roots = &heap->memory,
				  .describe = true };
	return is_python ? python_heap_scan(&inspection->python, &plan, err) : scan_graph(graph, &plan, err);
}

static void note_missing_files(struct graph *graph, const struct address_space *space)
{
	const char *first = NULL;
	size_t count = 0;
	for (size_t i = 0; i < space->modules.count; i++) {
		const struct space_module *module = &space->modules.items[i];
		AUTO_CLOSE int fd = space_open_module(space, module);
		if (fd < 0 && !count++)
			first = module->path;
	}
	if (count)
		graph_note(graph, true, "%s%s is missing or has changed, so some classes and globals have no names.",
			   first, count > 1 ? ", among others," : "");
}

bool graph_from_core(struct graph *graph, int fd, struct error *err)
{
	AUTO(inspection_deinit) struct inspection inspection = { 0 };
	graph->source = SOURCE_CORE;
	if (!core_file_open(&inspection.space, fd, err))
		return false;
	note_missing_files(graph, &inspection.space);
	walk(&inspection);
	return build_graph(graph, &inspection, err);
}

static bool deserves_another_look(const struct glibc_heap *heap, unsigned attempt)
{
	bool damaged = heap->state == HEAP_DAMAGED;
	if (damaged && heap->locked)
		return attempt < LOCKED_AND_DAMAGED_ATTEMPTS;
	return (damaged || heap->locked || heap->state == HEAP_UNRECOGNISED) && attempt < WALK_ATTEMPTS;
}

static bool look_at_process(struct graph *graph, pid_t pid, unsigned attempt, bool *unsettled, struct error *err)
{
	AUTO(inspection_deinit) struct inspection inspection = { 0 };
	AUTO(process_release) struct stopped_process process = PROCESS_NOT_STOPPED;
	*unsettled = false;
	if (!process_stop(&process, pid, err) || !process_step_out_of_libc(&process, err) ||
	    !live_process_open(&process, &inspection.space, err))
		return target_blame_end(&process.target, err);
	walk(&inspection);
	*unsettled = deserves_another_look(&inspection.heap, attempt);
	if (*unsettled)
		return false;
	if (!build_graph(graph, &inspection, err) || !target_check_same_program(&process.target, err))
		return target_blame_end(&process.target, err);
	live_process_note_watched(&process, graph);
	return true;
}

bool graph_from_process(struct graph *graph, pid_t pid, uint64_t *stopped_ms, struct error *err)
{
	/* Ctrl-Z would leave the process stopped along with us. */
	sigset_t suspension, previous;
	sigemptyset(&suspension);
	sigaddset(&suspension, SIGTSTP);
	sigprocmask(SIG_BLOCK, &suspension, &previous);
	graph->source = SOURCE_PROCESS;
	*stopped_ms = 0;
	bool built = false, unsettled = true;
	for (unsigned attempt = 1; unsettled; attempt++, usleep(RETRY_PAUSE_US)) {
		uint64_t start_ms = monotonic_ms();
		built = look_at_process(graph, pid, attempt, &unsettled, err);
		*stopped_ms += monotonic_ms() - start_ms;
	}
	sigprocmask(SIG_SETMASK, &previous, NULL);
	return built;
}
