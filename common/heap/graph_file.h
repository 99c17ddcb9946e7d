/* Writes a graph to a file, in the format that docs/heap-graphs.md describes. */
#pragma once

#include "common/base/error.h"
#include "common/heap/graph.h"

#define GRAPH_FILE_MAGIC "heaptrack-graph\n"
#define GRAPH_FILE_END "end\n"

enum { GRAPH_FILE_VERSION = 2, GRAPH_FILE_STRING_LIMIT_BYTES = 1 << 20 };

bool graph_write(const struct graph *graph, int fd, struct error *err);

/* Opens a file for the contents of blocks: emptied, and readable by its owner alone. Returns -1 on failure. */
int create_owner_only_file(const char *path, struct error *err);
