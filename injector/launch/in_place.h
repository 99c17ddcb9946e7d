/* `heaptrack --exec`: the program replaces heaptrack, and so has its pid, its parent and its signals.
 *
 * heaptrack's own work moves to a companion process, which starts the collector and prints the messages. The companion
 * is orphaned before the program starts, because a program that waits for all its children must not find ours. */
#pragma once

#include "injector/launch/program.h"

/* Returns heaptrack's exit status, and only if the program cannot be started. */
int launch_in_place(const struct options *options, const struct executable *executable);
