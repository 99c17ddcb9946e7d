/* `heaptrack -p`: starts a collector, has a running process join it, and detaches again. */
#pragma once

#include "injector/command/options.h"

/* Records a running process until it ends or we are told to stop, and returns heaptrack's exit status. */
int attach_run(const struct options *options);
