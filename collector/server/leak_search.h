/* --find-leaks and --graph for one recorded process: the bridge between its ledger and the scan. */
#pragma once

#include "collector/drain/merge.h"
#include "common/protocol/control.h"

/* Empty when zeroed. The draining thread's. */
struct leak_search {
	bool tried, done;
	uint64_t lost_bytes, lost_blocks;
	struct graph *graph; /* Until it is saved; its nodes have their kinds of allocation as generations. */
};

struct leak_search_request {
	pid_t pid;
	struct merge *merge;
	bool attached, keep_graph;
	void (*warn)(struct ledger *ledger, const char *text); /* The answer lacks something. */
};

/* Before the welcome. */
void leak_search_prepare(struct wire_header *header, pid_t pid);

/* Whether the process has reached its end and waits. */
static inline bool leak_search_is_awaited(const struct wire_header *header)
{
	return header->leak_search.state == WIRE_SEARCH_WANTED;
}

/* Stops the process, takes all its events, and adds the answer to the ledger's chunk. */
bool leak_search_run(struct leak_search *search, const struct leak_search_request *request, struct error *err);

/* Lets a process that waits go on, searched or not. */
void leak_search_release(struct leak_search *search, struct wire_header *header);

/* Names the sites, which waits for symbols, and writes the graph. */
bool leak_search_save_graph(struct leak_search *search, const struct ledger *ledger, const char *path,
			    struct error *err);

void leak_search_deinit(struct leak_search *search);
