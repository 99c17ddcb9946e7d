/* Finds accesses to one byte that nothing orders, of which one writes and one is not atomic. */
#pragma once

#include "tests/memory_model/model.h"

enum { ACCESS_WRITES = 1, ACCESS_IS_ATOMIC = 2, ACCESS_KINDS = 4 };

void races_reset(void);

/* `before` has the latest step of each thread that happens before this access, and the running thread's is its own. */
void races_note(const void *address, size_t bytes, unsigned kind, const uint32_t before[MODEL_THREADS]);
void races_note_giving_back(const void *address, size_t bytes, bool unmaps, const uint32_t before[MODEL_THREADS]);
