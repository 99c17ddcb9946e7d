/* Searches one recorded process for lost blocks, for --find-leaks and --graph.
 *
 * The ledger knows which blocks are live, and the scan in common/heap finds which of them nothing points to. Nothing
 * else may change the ledger during a search. */
#pragma once

#include "collector/drain/merge.h"
#include "common/protocol/control.h"

/* Empty when zeroed. Only the thread that drains the process may use it. */
struct leak_search {
	_Atomic bool is_asked_for; /* By the client. The main thread sets it. */
	bool tried, done;
	uint64_t tried_ms; /* When the latest search ended. */
	uint64_t lost_bytes, lost_blocks;
	uint64_t live_bytes, live_blocks; /* At the search. */
	struct graph *graph;              /* Kept until it is saved. */
	uint32_t *traces;                 /* For each of its objects, the id of the stack that allocated it. */
};

struct leak_search_request {
	pid_t pid;
	struct merge *merge;
	bool attached, keep_graph;
	void (*warn)(struct ledger *ledger, const char *text); /* The answer lacks something. */
	bool has_named_allocator;
};

/* Call it before the process gets the shared file: it asks the process to wait for a search at its end. */
void leak_search_prepare(struct wire_header *header, pid_t pid);

/* Whether the process has reached its end and waits. */
static inline bool leak_search_is_awaited(const struct wire_header *header)
{
	return header->leak_search.state == WIRE_SEARCH_WANTED;
}

/* A search before a signal is not the last, since the process may survive that. */
static inline bool leak_search_is_over(const struct leak_search *search, const struct wire_header *header)
{
	return search->tried && header->leak_search.state == WIRE_SEARCH_DONE;
}

/* Stops the process, takes all its events, and adds the answer to the ledger's chunk. */
bool leak_search_run(struct leak_search *search, const struct leak_search_request *request, struct error *err);

/* Lets a process that waits go on, searched or not. */
void leak_search_release(struct wire_header *header);

/* Names the sites, which waits for symbols, and writes the graph. */
bool leak_search_save_graph(struct leak_search *search, const struct ledger *ledger, const char *path,
			    struct error *err);

void leak_search_deinit(struct leak_search *search);
