/* Looks for evidence of freed memory that is still resident. All sizes are bytes. */
#pragma once

#include <stdbool.h>

#include "analyze/profile/timeline.h"

struct fragmentation {
	uint64_t ms;
	int64_t resident, live;
	int64_t freed;        /* At least this much was freed and is still resident. */
	bool other_allocator; /* It is known not to be glibc's. */
};

struct fragmentation_clues {
	int64_t freed_bytes; /* By all the frees of the run. */
	bool attached;
	bool ends_with_exit; /* The last point is the end of the program, so a teardown may lead up to it. */
};

/* Finds the worst moment of a lasting stretch in which freed memory is a large part of the resident size. */
bool fragmentation_find(const struct timeline *timeline, struct fragmentation_clues clues, struct fragmentation *worst);
