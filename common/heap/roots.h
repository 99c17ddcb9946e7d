/* Scans what holds blocks from outside the heap: globals, thread-local storage, stacks, other mappings and registers.
 * That is the order in which they are worth naming as the reason why a block lives. */
#pragma once

#include "common/heap/scanner.h"

/* Adds the roots to the graph, whose objects must have their edges already. */
void scan_roots(struct scanner *scanner);
