/* The contents of a pprof heap profile: stacks with their labels and values. A table holds nothing of the recordings
 * that it was filled from, so it can outlive them. Empty when zeroed; not thread-safe.
 *
 * Everything is found by a hash of its contents, which is the same in every table and every run. That gives locations
 * their stable addresses, and lets one table be looked up with another's entries. Ids count from 1, and 0 is none. */
#pragma once

#include <stdbool.h>

#include "common/base/string_table.h"

/* The first four are those of Go's heap profiles, in their order. */
enum sample_value { ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE, MAPPED_SPACE, SAMPLE_VALUES };
enum sample_label { LABEL_PROCESS, LABEL_PID, LABEL_THREAD, SAMPLE_LABELS };

/* Every name is a string id. */
struct sample_mapping {
	uint32_t file, build_id;
	uint64_t start;
};

struct sample_function {
	uint32_t name, file;
};

struct sample_location {
	uint64_t hash, address;
	uint32_t mapping, function, line;
};

struct sample_stack {
	uint64_t hash;
	uint32_t location, parent;
	uint32_t depth, id_bytes; /* The second is what its locations' ids take in the file. */
};

struct sample {
	uint32_t stack, labels[SAMPLE_LABELS];
	int64_t values[SAMPLE_VALUES];
};

/* A mapping's made-up addresses span this much. */
#define SAMPLE_MAPPING_BYTES (UINT64_C(1) << 40)

struct samples {
	struct string_table strings;
	ARRAY(struct sample_mapping) mappings;
	ARRAY(struct sample_function) functions;
	ARRAY(struct sample_location) locations;
	ARRAY(struct sample_stack) stacks;
	ARRAY(struct sample) rows;
	struct pair_map mapping_ids, function_ids, location_ids, addresses, stack_ids, row_ids;
	size_t bytes; /* No less than all this takes in the file, before compression. */
};

/* A frame, and a sample's labels, as text. Any may be "". */
struct sample_frame {
	const char *function, *file, *module, *build_id;
	uint32_t line;
};

struct sample_labels {
	const char *of[SAMPLE_LABELS];
};

/* Leaves the table empty. */
void samples_deinit(struct samples *samples);

static inline const char *samples_text(const struct samples *samples, uint32_t id)
{
	return string_table_text(&samples->strings, id);
}

/* Each returns the id of what is there already, or adds it. Readers take the first mapping for the program. */
uint32_t samples_add_mapping(struct samples *samples, const char *module, const char *build_id);
uint32_t samples_add_location(struct samples *samples, const struct sample_frame *frame);
uint32_t samples_add_stack(struct samples *samples, uint32_t parent, uint32_t location);

/* A stack of one frame that stands for no code. */
uint32_t samples_add_marker(struct samples *samples, const char *name);

/* Adds to the values of the sample with this stack and these labels. */
void samples_add(struct samples *samples, uint32_t stack, const struct sample_labels *labels, const int64_t *values);

struct sample_labels samples_labels(const struct samples *samples, const struct sample *sample);
void samples_sum(const struct samples *samples, int64_t totals[SAMPLE_VALUES]);

/* Between tables: the ids and the sample are those of `from`. */
uint32_t samples_copy_location(struct samples *into, const struct samples *from, uint32_t location);
void samples_copy(struct samples *into, const struct samples *from, const struct sample *sample);
void samples_copy_program(struct samples *into, const struct samples *from);
void samples_copy_all(struct samples *into, const struct samples *from);
bool samples_have(const struct samples *into, const struct samples *from, const struct sample *sample);
/* The most by which samples_copy() would raise `bytes`. */
size_t samples_bytes_to_copy(const struct samples *into, const struct samples *from, const struct sample *sample);
