/* Builds the heap graph of a recorded process, whose objects are the blocks that the recording knows to be live.
 *
 * The process is stopped for the scan. The caller supplies what the recording knows through `struct recording_view`. */
#pragma once

#include "common/heap/address_space.h"
#include "common/heap/graph.h"

/* What the recording knows, once every event up to the stop has been read. Empty when zeroed. */
struct recorded_state {
	bool has_every_block;       /* Not after an attach, a fork or a pause. */
	struct ranges own_mappings; /* Those that the program made itself. */
	struct ranges resizing;     /* The old places of blocks and mappings that threads are resizing. */
};

struct recording_view {
	void *context;
	/* Called while the process is stopped, perhaps several times, each time with an empty state. */
	bool (*catch_up)(void *context, struct recorded_state *state, struct error *err);
	/* Then adds the blocks to the nodes, in any order, with only their addresses and sizes. */
	void (*add_blocks)(void *context, struct graph *graph);
	/* The address of the code that allocated this block. */
	uint64_t (*caller_of)(void *context, const struct node *block);
	/* Called with the finished graph while the process is still stopped. */
	void (*inspect)(void *context, const struct graph *graph, struct address_space *space);
	/* Called after that if the objects have been replaced: for each, the one that it was, or NO_NODE. */
	void (*renumber)(void *context, const uint32_t *origins, uint32_t count);
};

/* A thread that waits for the scan inside `exit`, and the registers of the code that called that. */
struct exiting_thread {
	uint64_t thread_pointer; /* 0 if there is none. */
	uint64_t stack_pointer, preserved[PRESERVED_REGISTER_COUNT];
};

struct recorded_scan {
	pid_t pid;
	struct recording_view view;
	struct exiting_thread exiting;
	bool describe;            /* See scan_plan. */
	bool has_named_allocator; /* The user has named its functions, so its file may not show it. */
};

/* Fills an empty graph, which the caller releases either way. */
bool scan_recorded_process(struct graph *graph, const struct recorded_scan *scan, struct error *err);
