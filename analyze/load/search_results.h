/* Keeps what the records of a leak search say, until the recording is published. Empty when zeroed. */
#pragma once

#include "analyze/load/importer.h"

/* Some of the blocks of one allocation info. */
struct searched_blocks {
	uint32_t info;
	uint32_t owners;          /* A position in `owner_sets` plus 1, or 0 in the figures for the whole info. */
	int64_t direct, indirect; /* How many are lost. */
	int64_t resident_bytes;
};

/* The union of a stack and two earlier sets. Each of the three is an id, or 0 for none. */
struct owner_union {
	uint32_t trace, first, second;
	uint32_t row; /* Of the trace. */
};

struct search_results {
	bool searched, has_resident_bytes;
	ARRAY(struct searched_blocks) by_info; /* It may end before the last info. */
	ARRAY(struct searched_blocks) owned;   /* The lost blocks that other lost blocks lead to. */
	ARRAY(struct owner_union) owner_sets;
	ARRAY(struct lost_sample) samples;
};

void search_results_deinit(struct search_results *results);

/* Takes a TAG_SCAN, or one of the records that follow it. Returns NULL, or its fault. */
const char *search_results_take(struct search_results *results, const struct record *record, struct importer *importer);
