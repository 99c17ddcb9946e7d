/* The interactive shell of heaptrack-graph, which loads a graph once and then answers commands at a prompt. */
#pragma once

#include "analyze/graph/workspace.h"

/* Reads commands until `quit` or the end of the input. Returns false if they come from a script and one failed. */
bool shell_run(struct workspace *workspace);
