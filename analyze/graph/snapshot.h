/* snapshot: saves the heap of a running process. */
#pragma once

#include "analyze/graph/command.h"

bool snapshot_run(const struct command *command, struct error *err);
