/* `heaptrack -p`: starts a collector, has running processes join it, and detaches again. */
#pragma once

#include "injector/command/options.h"

/* Records running processes until they end or we are told to stop, and returns heaptrack's exit status. */
int attach_run(const struct options *options);
