/* Gives the blocks of a recording's graph their sites and stacks. */
#pragma once

#include "collector/accounting/ledger.h"
#include "common/heap/graph.h"

/* The objects come with their kinds of allocation as generations, which are cleared. The ledger's stack table must
 * have kept its frames. Waits for symbols. */
void add_allocation_sites(struct graph *graph, const struct ledger *ledger);
