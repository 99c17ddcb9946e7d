/* Where a running process lives: the namespace and the root folder in which it must be able to find the collector. */
#pragma once

#include "injector/command/session.h"

/* What cannot be opened is left as -1. */
struct session_place place_of_process(pid_t pid);
void place_deinit(struct session_place *place);
