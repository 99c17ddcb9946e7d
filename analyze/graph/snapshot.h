/* `heaptrack-graph snapshot`: saves the heap of a running process, either glibc's blocks or Ruby's objects. */
#pragma once

#include "analyze/graph/command.h"

bool snapshot_run(const struct command *command, struct error *err);
