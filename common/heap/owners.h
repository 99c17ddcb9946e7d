/* Finds the owners of each lost block: the stacks that allocated the lost blocks from which it can be reached.
 *
 * A suppressed block excuses all that it points to, and suppressions are chosen only when a report is made. The owners
 * let a report tell exactly which blocks are excused, without the graph. */
#pragma once

#include "common/heap/graph.h"

/* The union of a stack and two earlier sets. Each may be 0, for none. */
struct owner_set {
	uint32_t trace, first, second;
};

struct owners {
	ARRAY(struct owner_set) sets; /* Set 0 is empty. */
	uint32_t *set_of;             /* For each object. */
	struct pair_map ids;
	bool incomplete; /* There were too many sets, so some lack members. */
};

/* `fates` are from find_lost(). `traces` has the stack of each lost object. */
void owners_init(struct owners *owners, const struct graph *graph, const uint8_t *fates, const uint32_t *traces);
void owners_deinit(struct owners *owners);
