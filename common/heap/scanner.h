/* What the scan of the blocks and that of the roots share: their plan, and the search for pointers in a range of
 * memory. */
#pragma once

#include "common/heap/address_index.h"
#include "common/heap/glibc/thread_layout.h"

struct scan_plan {
	struct address_space *space;
	const struct thread_layouts *threads;
	const struct ranges *not_roots; /* The allocator's memory and our own. */

	/* Each of these may be NULL. */
	const struct ranges *only_anonymous; /* Other anonymous memory is taken to be the allocator's. */
	const struct ranges *older_blocks;   /* In use but not among the objects: they hold what they point to. */
	const bool *skipped;                 /* By object: those to leave without edges or a description. */

	bool describe; /* Also find classes, contents and the names of globals. */
};

struct scanner {
	struct graph *graph;
	struct address_space *space;
	const struct scan_plan *plan;
	struct address_index index;
	uint64_t unreadable_bytes;
	bool full; /* The graph has reached its limits. */
};

typedef void reference_visitor(struct scanner *scanner, uint64_t slot, uint32_t target, void *context);

/* Visits each word in the range that points into an object. */
void scan_range(struct scanner *scanner, struct range range, reference_visitor *visit, void *context);
