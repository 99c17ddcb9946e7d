/* Counts objects and their bytes by class, type or site, for one set of objects or for two side by side. A census is
 * empty when zeroed. */
#pragma once

#include "common/heap/graph.h"

enum census_key { BY_CLASS, BY_TYPE, BY_SITE };

/* Two sets of objects can be counted side by side. */
struct census_row {
	const char *name;
	uint64_t count[2], bytes[2];
};

struct census {
	ARRAY(struct census_row) rows;
	struct census_row total;
	struct string_table names;
};

void census_deinit(struct census *census);

/* Adds the selected objects to the first or second set. */
void census_add(struct census *census, int set, const struct graph *graph, const bool *selected, enum census_key key);

/* Finds or adds a row, which is valid until the next is added. */
struct census_row *census_row(struct census *census, const char *name);

/* Most bytes first. Nothing can be added afterwards. */
void census_sort(struct census *census);

/* The string that objects of this type are grouped under, and how to show it. */
uint32_t census_key_string(const struct node_type *type, enum census_key key);
const char *census_name(const struct graph *graph, uint32_t string);

const char *census_key_name(enum census_key key);
