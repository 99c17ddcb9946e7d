/* Which objects of a later graph of a process are new, and which of an earlier one are gone. */
#pragma once

#include "common/heap/graph.h"

struct comparison {
	bool *is_new, *is_gone; /* By node of the later and of the earlier graph. */
	const char *warning;    /* Why the answer may be off, or NULL. */
};

void comparison_init(struct comparison *comparison, const struct graph *before, const struct graph *after);
void comparison_deinit(struct comparison *comparison);

/* `is_new` of a graph for the nodes of a subgraph of it. The caller frees it. */
bool *new_in_subgraph(const bool *is_new, const struct graph *whole, const struct graph *part);
