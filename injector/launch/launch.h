/* `heaptrack PROGRAM`: checks that the program can be recorded, starts it with the library preloaded, and waits for it.
 */
#pragma once

#include "injector/command/options.h"

/* Runs the program under the library, and returns heaptrack's exit status. */
int launch_run(struct options *options);
