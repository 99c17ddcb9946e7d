/* Builds a graph from a file or a process. Each function fills an empty graph, which the caller must release even
 * after a failure. */
#pragma once

#include <sys/types.h>

#include "analyze/graph/sources/input.h"
#include "common/heap/graph.h"

/* A graph file, a core file or a Ruby heap dump, told apart by their contents. "-" is standard input. */
bool graph_load(struct graph *graph, const char *path, struct error *err);

/* Takes over the descriptor. */
bool graph_load_fd(struct graph *graph, int fd, struct error *err);

bool graph_from_file(struct graph *graph, struct input_stream *input, struct error *err);
bool graph_from_ruby_dump(struct graph *graph, struct input_stream *input, struct error *err);
bool graph_from_core(struct graph *graph, int fd, struct error *err);

/* Stops the process while it is read, and says for how long. */
bool graph_from_process(struct graph *graph, pid_t pid, uint64_t *stopped_ms, struct error *err);
