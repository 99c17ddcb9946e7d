/* Gives Python's objects their classes, and the names by which a programmer knows them. */
#pragma once

#include "common/heap/python/objects.h"

/* The graph has its final nodes, edges and roots. `node_of` gives the node of each block that is an object. */
void python_name_objects(const struct python_objects *objects, const uint32_t *node_of);
