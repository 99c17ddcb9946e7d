/* What the scan of the blocks and that of the roots share. */
#pragma once

#include "common/heap/address_index.h"
#include "common/heap/scan.h"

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

void scan_roots(struct scanner *scanner);
