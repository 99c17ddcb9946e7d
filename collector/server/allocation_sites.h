/* Gives the blocks of a recording's graph their sites and stacks. */
#pragma once

#include "collector/accounting/ledger.h"
#include "common/heap/graph.h"

/* `traces` has the id of each object's stack. The ledger's stack table must have kept its frames. Waits for symbols. */
void add_allocation_sites(struct graph *graph, const uint32_t *traces, const struct ledger *ledger);
