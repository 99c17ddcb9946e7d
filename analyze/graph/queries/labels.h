/* Names the nodes of a graph for reports. The caller frees each string, and must still escape it. */
#pragma once

#include "common/heap/graph.h"

/* "Array", "Mailbox (class)", "block-48 from parse (json.c:12)", "global cache in server",
 * "dict app.CACHE", "Reply ['alice']". */
char *node_label(const struct graph *graph, uint32_t node);

/* The same without a Python object's key or index, so that it fits others like it. */
char *node_group_label(const struct graph *graph, uint32_t node);

/* Nodes with equal keys have equal group labels. */
uint64_t node_label_key(const struct graph *graph, uint32_t node);

/* The start of its contents: text as it is, other bytes in hex. Empty if unknown. */
char *node_contents_text(const struct graph *graph, uint32_t node);
