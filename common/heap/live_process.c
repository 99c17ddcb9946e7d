#include "common/heap/live_process.h"

#include <fcntl.h>

#include "common/base/cleanup.h"
#include "common/base/macros.h"
#include "common/process/page_map.h"
#include "common/process/proc_files.h"
#include "common/process/process_memory.h"
#include "common/process/remote/transfer.h"

enum { PAGEMAP_WINDOW = 512 };

struct live_source {
	pid_t tid;
	int memory_fd, pagemap_fd; /* The first is borrowed. */
	const struct process_maps *maps;
	struct ranges used;
	int page_shift;
	uint64_t window_tag, window[PAGEMAP_WINDOW];
};

static bool read_page(void *context, uint64_t address, void *page)
{
	const struct live_source *live = context;
	return process_memory_read(live->memory_fd, address, page, MACHINE_PAGE_BYTES) == MACHINE_PAGE_BYTES;
}

/* Reading a page that was never touched would make the kernel supply it, so the page tables are asked first. */
static unsigned page_state(void *context, uint64_t address)
{
	struct live_source *live = context;
	uint64_t number = address >> live->page_shift, window = number / PAGEMAP_WINDOW;
	if (live->window_tag != window + 1) {
		live->window_tag = 0;
		if (pread(live->pagemap_fd, live->window, sizeof live->window, (off_t)(window * sizeof live->window)) <
		    (ssize_t)((number % PAGEMAP_WINDOW + 1) * sizeof *live->window))
			return PAGE_WRITTEN;
		live->window_tag = window + 1;
	}
	uint64_t entry = live->window[number % PAGEMAP_WINDOW];
	if (!(entry & PAGEMAP_PRESENT))
		return entry & PAGEMAP_SWAPPED ? PAGE_WRITTEN : 0;
	const struct mapping *mapping = entry & PAGEMAP_FILE ? process_maps_find(live->maps, address) : NULL;
	return PAGE_RESIDENT | (mapping && !mapping->shared ? 0 : PAGE_WRITTEN) |
	       (entry & PAGEMAP_EXCLUSIVE ? 0 : PAGE_SHARED);
}

static uint64_t skip_untouched(void *context, const struct mapping *mapping, uint64_t page)
{
	const struct live_source *live = context;
	return MIN(ranges_next_inside(&live->used, page + MACHINE_PAGE_BYTES), mapping->end);
}

static int open_file(void *context, const struct mapping *mapping)
{
	const struct live_source *live = context;
	return mapping_open_file(live->tid, mapping);
}

static void close_source(void *context)
{
	struct live_source *live = context;
	cleanup_close(&live->pagemap_fd);
	ranges_deinit(&live->used);
	free(live);
}

static void read_thread(const struct target *target, const struct stopped_thread *stopped, struct thread_state *thread)
{
	*thread = (struct thread_state){ .processor = processor_for_elf(MACHINE_ELF), .tid = stopped->tracee.tid };
	AUTO(buffer_deinit) struct buffer name = { 0 };
	if (proc_read(thread->tid, "comm", &name))
		memcpy(thread->name, name.bytes, MIN(strcspn(name.bytes, "\n"), sizeof thread->name - 1));
	if (stopped->watched) {
		thread_state_set_call(thread, &stopped->sleep.at);
		return;
	}
	struct registers registers = transfer_outer_registers(target, &stopped->tracee.registers);
	thread_state_set_registers(thread, &registers);
	struct vector_state vectors;
	if (vector_state_read(thread->tid, &vectors))
		thread_state_set_vectors(thread, &vectors);
}

void live_process_note_watched(const struct stopped_process *process, struct graph *graph)
{
	size_t watched = 0, woken = 0;
	for (size_t i = 0; i < process->threads.count; i++) {
		const struct stopped_thread *thread = &process->threads.items[i];
		watched += thread->watched;
		woken += thread->watched && stopped_thread_has_woken(thread);
	}
	if (watched)
		graph_note(
			graph, true,
			"Threads in the middle of a transfer were not stopped, as that would cut it short (%zu, of which %zu "
			"ran on). Blocks that only their registers hold, or that they moved, appear lost.",
			watched, woken);
}

bool live_process_open(const struct stopped_process *process, struct address_space *space, struct error *err)
{
	static const struct space_source source = { read_page, page_state, skip_untouched, open_file, close_source };
	for (size_t i = 0; i < process->threads.count; i++) {
		const struct stopped_thread *thread = &process->threads.items[i];
		if (tracee_is_paused(&thread->tracee) || thread->watched)
			read_thread(&process->target, thread, ARRAY_APPEND(&space->threads));
	}
	if (!space->threads.count)
		return fail(err, "%s has ended", process->target.name);
	/* The main thread may have ended, and /proc then shows no memory under the process's own id. */
	pid_t tid = space->threads.items[0].tid;
	if (!process_maps_read_usage(&space->maps, tid, err))
		return false;
	struct live_source *live = must_calloc(1, sizeof *live);
	live->tid = tid;
	live->page_shift = __builtin_ctz(getpagesize());
	live->memory_fd = process->target.memory_fd;
	live->pagemap_fd = open(proc_path(tid, "pagemap").text, O_RDONLY | O_CLOEXEC);
	live->maps = &space->maps;
	for (size_t i = 0; i < space->maps.mappings.count; i++)
		page_map_find_used(live->pagemap_fd, &space->maps.mappings.items[i], &live->used);
	ranges_settle(&live->used);
	space->processor = processor_for_elf(MACHINE_ELF);
	space_start(space, &source, live);
	return true;
}
