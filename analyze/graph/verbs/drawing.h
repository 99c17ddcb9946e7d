/* Writes a graph in the formats of drawing programs. `is_new` has a bool for each node, and may be NULL. */
#pragma once

#include <stdio.h>

#include "common/heap/graph.h"

void write_gml(FILE *out, const struct graph *graph, const bool *is_new);
void write_dot(FILE *out, const struct graph *graph, const bool *is_new);
