/* Counts and bytes by name. Empty when zeroed. */
#pragma once

#include "collector/heap/graph.h"

enum tally_key { BY_CLASS, BY_TYPE, BY_SITE };

/* Two sets of objects can be counted side by side. */
struct tally_row {
	const char *name;
	uint64_t count[2], bytes[2];
};

struct tally {
	ARRAY(struct tally_row) rows;
	struct tally_row total;
	struct string_table names;
};

void tally_deinit(struct tally *tally);

/* Adds the selected objects to the first or second set. */
void tally_add(struct tally *tally, int set, const struct graph *graph, const bool *selected, enum tally_key key);

/* Finds or adds a row, which is valid until the next is added. */
struct tally_row *tally_row(struct tally *tally, const char *name);

/* Most bytes first. Nothing can be added afterwards. */
void tally_sort(struct tally *tally);

/* The string that objects of this kind are grouped under, and how to show it. */
uint32_t tally_key_string(const struct node_kind *kind, enum tally_key key);
const char *tally_name(const struct graph *graph, uint32_t string);

const char *tally_key_name(enum tally_key key);
