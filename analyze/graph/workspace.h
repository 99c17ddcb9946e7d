/* Holds the graphs that commands work on, and runs a command on them. A workspace is empty when zeroed. */
#pragma once

#include "analyze/graph/command.h"

struct workspace {
	ARRAY(struct graph) graphs; /* The one that was loaded, then each narrowing of it. */
	struct graph before;        /* Kept for the next command that names the same file. */
	char *before_path;
};

void workspace_deinit(struct workspace *workspace);

bool workspace_load(struct workspace *workspace, const char *path, struct error *err);

/* Answers or narrows, on the latest graph. */
bool workspace_run(struct workspace *workspace, const struct command *command, struct error *err);

/* Returns false if there is no narrowing to undo. */
bool workspace_back(struct workspace *workspace);

/* Prints "heaptrack-graph: " and the text, escaped, on standard error. */
void report_problem(const char *prefix, const char *text);
