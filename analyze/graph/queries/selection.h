/* Chooses the objects that a command is about. A selection is an array with a bool for each node. */
#pragma once

#include "common/base/error.h"
#include "common/heap/graph.h"

/* An object must meet all that are set. A pattern is a whole name, or a glob. */
struct criteria {
	const char *class_or_address;
	const char *type, *site;
	bool lost;
	bool names_class_too; /* If nothing meets them, that may name a class or module itself. */
};

static inline bool criteria_are_set(const struct criteria *criteria)
{
	return criteria->class_or_address || criteria->type || criteria->site || criteria->lost;
}

/* The caller frees it. */
bool *select_objects(const struct graph *graph, const struct criteria *criteria);

enum neighbours {
	WITH_PATHS = 1,     /* The shortest paths from the roots. */
	WITH_HOLDERS = 2,   /* All that refers to them, up to a depth. */
	WITH_REACHABLE = 4, /* All that they refer to, up to a depth. */
	WITH_RETAINED = 8,  /* All that only they keep alive. */
	WITH_NOTHING = 16,
};

/* Adds these `enum neighbours` of the selected nodes. Paths are found last, to all the others. */
void widen_selection(const struct graph *graph, bool *selected, unsigned neighbours, uint64_t depth);
