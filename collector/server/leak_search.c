#include "collector/server/leak_search.h"

#include <pthread.h>
#include <sys/stat.h>

#include "collector/server/allocation_sites.h"
#include "collector/server/process_facts.h"
#include "collector/server/search_figures.h"
#include "common/base/cleanup.h"
#include "common/base/files.h"
#include "common/base/thread_pool.h"
#include "common/heap/graph_file.h"
#include "common/heap/recorded_scan.h"
#include "common/process/proc_files.h"
#include "common/process/threads.h"

struct run {
	const struct leak_search_request *request;
	struct ledger *ledger;
	struct recorded_scan scan;
	struct leak_search *search;
	struct search_figures figures;
	bool succeeded, has_pool_blocks;
	struct error *err;
};

static bool shares_pid_namespace(pid_t pid)
{
	struct stat own, other;
	return stat("/proc/self/ns/pid", &own) == 0 && stat(proc_path(pid, "ns/pid").text, &other) == 0 &&
	       own.st_ino == other.st_ino;
}

void leak_search_prepare(struct wire_header *header, pid_t pid)
{
	header->leak_search.state = WIRE_SEARCH_NOT_YET;
	/* Yama lets only an ancestor trace a process, unless the process names another. */
	if (geteuid() != 0 && access("/proc/sys/kernel/yama/ptrace_scope", F_OK) == 0 && shares_pid_namespace(pid))
		header->leak_search.tracer = getpid();
}

static void add_own_mapping(void *ranges, uint64_t start, uint64_t end)
{
	ranges_add(ranges, start, end);
}

static const struct block *block_being_resized(const struct ledger *ledger, const struct ledger_thread *thread)
{
	return block_table_find(&ledger->blocks, thread->releasing_block);
}

/* After an exec, the process no longer has the file that it shared with us, nor any of the recorded blocks. */
static bool check_same_program(pid_t pid, const struct wire_header *header, struct error *err)
{
	AUTO(process_maps_deinit) struct process_maps ours = { 0 }, theirs = { 0 };
	if (!process_maps_read(&ours, getpid(), err) || !process_maps_read(&theirs, pid, err))
		return false;
	const struct mapping *shared = process_maps_find(&ours, (uintptr_t)header);
	for (size_t i = 0; shared && i < theirs.mappings.count; i++)
		if (theirs.mappings.items[i].shared && theirs.mappings.items[i].inode == shared->inode)
			return true;
	return fail(err, "it has started another program");
}

static bool catch_up(void *context, struct recorded_state *state, struct error *err)
{
	const struct run *run = context;
	const struct ledger *ledger = run->ledger;
	struct merge *merge = run->request->merge;
	const struct wire_header *header = merge->file->header;
	for (merge_set_goal(merge); !merge_reached_goal(merge);)
		merge_round(merge);
	if (merge->malformed || header->stop_cause != WIRE_RUNNING)
		return fail(err, "the recording stopped early");
	if (!check_same_program(run->request->pid, header, err))
		return false;
	state->has_every_block = !run->request->attached && !ledger->has_paused && !header->missed_calls &&
				 !process_is_plain_fork(run->request->pid);
	mapping_table_visit(&ledger->mappings, add_own_mapping, &state->own_mappings);
	for (size_t i = 0; i < ledger->threads.count; i++) {
		const struct ledger_thread *thread = ledger->threads.items[i];
		const struct block *block = block_being_resized(ledger, thread);
		if (block)
			ranges_add(&state->resizing, thread->releasing_block,
				   thread->releasing_block + ledger_block_bytes(ledger, block));
		ranges_add(&state->resizing, thread->moving_address, thread->moving_address + thread->moving_bytes);
	}
	return true;
}

static void add_blocks(void *context, struct graph *graph)
{
	struct run *run = context;
	const struct ledger *ledger = run->ledger;
	AUTO(pair_map_deinit) struct pair_map resized = { 0 };
	for (size_t i = 0; i < ledger->threads.count; i++)
		if (ledger->threads.items[i]->releasing_block)
			pair_map_set(&resized, ledger->threads.items[i]->releasing_block, 0, 1);
	ARRAY_RESERVE(&graph->nodes, ledger->blocks.count);
	const struct block *block;
	for (size_t position = 0; (block = block_table_next(&ledger->blocks, &position));) {
		uint64_t address = block_address(block);
		if (address & WIRE_POOL_BIT)
			run->has_pool_blocks = true;
		else if (!pair_map_get(&resized, address, 0))
			*ARRAY_APPEND(&graph->nodes) =
				(struct node){ .address = address, .bytes = ledger_block_bytes(ledger, block) };
	}
}

/* Good only while the process is stopped, when the ledger has just the blocks that the graph has. */
static uint32_t info_of(const struct ledger *ledger, const struct node *node)
{
	return block_table_find(&ledger->blocks, node->address)->info;
}

static uint64_t caller_of(void *context, const struct node *block)
{
	const struct ledger *ledger = ((const struct run *)context)->ledger;
	uint32_t trace = ledger->infos.items[info_of(ledger, block)].trace;
	return trace ? ledger->stacks.frames.items[ledger->stacks.traces.items[trace - 1].frame - 1].address : 0;
}

static void count_lost(void *context, const struct graph *graph, struct address_space *space)
{
	struct run *run = context;
	AUTO_FREE uint32_t *infos = must_calloc(graph->object_count + 1, sizeof *infos);
	for (uint32_t i = 0; i < graph->object_count; i++)
		infos[i] = info_of(run->ledger, &graph->nodes.items[i]);
	search_figures_count(&run->figures, run->ledger, graph, infos, space);
	if (run->request->keep_graph) {
		run->search->traces = must_calloc(graph->object_count + 1, sizeof(uint32_t));
		for (uint32_t i = 0; i < graph->object_count; i++)
			run->search->traces[i] = run->ledger->infos.items[infos[i]].trace;
	}
	/* A thread that waits for room in its lane must not take the stop for a stalled collector. */
	run->request->merge->file->header->progress++;
}

static void renumber_traces(void *context, const uint32_t *origins, uint32_t count)
{
	struct run *run = context;
	AUTO_FREE uint32_t *old = run->search->traces;
	run->search->traces = must_calloc(count + 1, sizeof *old);
	for (uint32_t i = 0; i < count; i++)
		run->search->traces[i] = origins[i] == NO_NODE ? 0 : old[origins[i]];
	run->request->merge->file->header->progress++;
}

static void write_answer(const struct run *run)
{
	struct leak_search *search = run->search;
	struct ledger *ledger = run->ledger;
	search_figures_write(&run->figures, ledger);
	search->lost_blocks = run->figures.lost_blocks;
	search->lost_bytes = run->figures.lost_bytes;
	search->live_bytes = ledger->live_bytes;
	search->live_blocks = ledger->blocks.count;
	if (run->figures.owners.incomplete)
		ledger_say(ledger, TAG_NOTE,
			   "The lost blocks are too tangled to list all their owners: a suppressed block may not "
			   "excuse all that it points to.");
	for (size_t i = 0; i < run->search->graph->notes.count; i++)
		run->request->warn(ledger, graph_text(run->search->graph, run->search->graph->notes.items[i].text));
	if (run->has_pool_blocks)
		run->request->warn(ledger, "Blocks of pool allocators are not searched, and count as held.");
}

static void *scan(void *argument)
{
	struct run *run = argument;
	run->succeeded = scan_recorded_process(run->search->graph, &run->scan, run->err);
	return NULL;
}

bool leak_search_run(struct leak_search *search, const struct leak_search_request *request, struct error *err)
{
	const struct wire_leak_search *asked = &request->merge->file->header->leak_search;
	leak_search_deinit(search);
	search->graph = must_calloc(1, sizeof *search->graph);
	struct run run = { request, request->merge->ledger, .search = search, .err = err };
	run.scan = (struct recorded_scan){ request->pid,
					   { &run, catch_up, add_blocks, caller_of, count_lost, renumber_traces },
					   .describe = request->keep_graph,
					   .has_named_allocator = request->has_named_allocator };
	if (asked->state == WIRE_SEARCH_WANTED) {
		run.scan.exiting = (struct exiting_thread){ asked->thread_pointer, asked->stack_pointer, { 0 } };
		memcpy(run.scan.exiting.preserved, asked->preserved, sizeof run.scan.exiting.preserved);
	}
	/* A thread that does not stop cannot be detached, and is released only when its tracer ends. So the tracer is a
	 * thread of its own. */
	pthread_t tracer;
	if ((errno = pthread_create(&tracer, NULL, scan, &run)) == 0)
		pthread_join(tracer, NULL);
	else
		error_set_errno(err, "cannot start a thread (see ulimit -u)");
	if (run.succeeded)
		write_answer(&run);
	search_figures_deinit(&run.figures);
	if (!run.succeeded || !request->keep_graph)
		leak_search_deinit(search);
	return search->done = run.succeeded;
}

void leak_search_release(struct wire_header *header)
{
	futex_clear_and_wake(&header->leak_search.state);
}

bool leak_search_save_graph(struct leak_search *search, const struct ledger *ledger, const char *path,
			    struct error *err)
{
	if (!search->graph) {
		/* An older graph must not pass for this run's. */
		struct stat status;
		if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
			unlink(path);
		return fail(err, "%s is not written, as the heap was not searched", path);
	}
	add_allocation_sites(search->graph, search->traces, ledger);
	AUTO_CLOSE int fd = create_owner_only_file(path, err);
	return fd >= 0 && graph_write(search->graph, fd, err);
}

void leak_search_deinit(struct leak_search *search)
{
	if (search->graph)
		graph_deinit(search->graph);
	free(TAKE(search->graph));
	free(TAKE(search->traces));
}
