/* The conservative scan: any aligned word that holds an address inside a block counts as a reference to it. */
#pragma once

#include "common/heap/scanner.h"

/* The graph has its objects, without edges; of their types only the site and stack are kept. This adds the edges and
 * the roots. */
bool scan_graph(struct graph *graph, const struct scan_plan *plan, struct error *err);

enum { SCAN_CONTENTS_BYTES = 32 };
