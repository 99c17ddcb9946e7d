/* The conservative scan: any aligned word that holds an address inside a block counts as a reference to it. */
#pragma once

#include "common/heap/graph.h"
#include "common/heap/thread_layout.h"

struct scan_plan {
	struct address_space *space;
	const struct thread_layouts *threads;
	const struct ranges *not_roots; /* The allocator's memory and our own. */

	/* Each of these may be NULL. */
	const struct ranges *only_anonymous; /* Other anonymous memory is taken to be the allocator's. */
	const struct ranges *older_blocks;   /* In use but not among the objects: they hold what they point to. */

	bool describe; /* Also find classes, contents and the names of globals. */
};

/* The graph has its objects, without edges; of their types only the site and stack are kept. This adds the edges and
 * the roots. */
bool scan_graph(struct graph *graph, const struct scan_plan *plan, struct error *err);

enum { SCAN_CONTENTS_BYTES = 32 };
