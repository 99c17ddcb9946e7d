/* Finds the library of an allocator, and checks in a player process that it really serves the calls. */
#pragma once

#include "analyze/replay/allocator.h"

/* Sets the allocator's library and file. */
bool catalog_find(struct allocator *allocator, struct error *err);

/* Adds glibc and each known allocator that is installed and works, all found. */
bool catalog_add_installed(struct allocators *allocators, struct error *err);
