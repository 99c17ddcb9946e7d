/* The addresses in generated code that stacks have had, in the order in which they were seen. They can also be found by
 * span, so that a change to one method takes no look at the others. Empty when zeroed; not thread-safe. */
#pragma once

#include "common/base/memory.h"
#include "common/base/pair_map.h"
#include "common/symbols/lookup.h"

/* Those in one aligned block of this size are linked. */
enum { CODE_BUCKET_BYTES = 256 };

/* The strings last as long as the `generated_code`. All are NULL while there is no name. */
struct code_place {
	uint64_t address;
	uint64_t seen_ns;
	uint32_t key;  /* Tells it from other places at the address, and is above any module's number. 0 if removed. */
	uint32_t next; /* In its bucket, counted from 1. */
	const char *module;
	struct source_frame source;
};

struct code_places {
	ARRAY(struct code_place) all; /* With those that were removed. */
	size_t count;                 /* Without them. */
	size_t settled_count;         /* For the owner: a position in `all`, which compacting keeps up to date. */
	struct pair_map buckets;
};

void code_places_deinit(struct code_places *places);

/* Pointers to places are valid until one of these two is called. */
struct code_place *code_places_add(struct code_places *places, struct code_place place);
void code_places_compact(struct code_places *places);

/* Its successor can still be asked for. */
void code_places_remove(struct code_places *places, struct code_place *place);

/* Each gives NULL for none. The first two go through the bucket that holds an address. */
struct code_place *code_places_first(const struct code_places *places, uint64_t address);
struct code_place *code_places_next(const struct code_places *places, const struct code_place *place);
struct code_place *code_places_find(const struct code_places *places, uint64_t address);
