#pragma once

#include "analyze/replay/score.h"

/* Finds out whether the score's library serves this process's calls. It allocates, so it has a process of its own. */
enum probe_verdict probe_allocator(struct score *score);
