/* Finds the objects of a graph that no root reaches, and which of those only other lost objects point to. */
#pragma once

#include "common/heap/graph.h"

/* Freeing every directly lost object along with all that it holds would free the indirectly lost ones too. Of a
 * cycle that nothing else points to, one object is directly lost. */
enum fate { FATE_HELD, FATE_LOST_DIRECTLY, FATE_LOST_INDIRECTLY };

/* An `enum fate` for each node. The caller frees it. */
uint8_t *find_lost(const struct graph *graph);
