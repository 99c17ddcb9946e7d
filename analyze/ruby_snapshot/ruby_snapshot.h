/* Has a running Ruby write ObjectSpace.dump_all, with no gem or agent in it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"

/* The file is private to the user. With `trace_allocations`, Ruby notes where objects are made from now on. */
bool ruby_snapshot(pid_t pid, const char *path, bool trace_allocations, struct error *err);
