/* Numbers a process's allocation infos, and counts what happens to each during the current chunk. An allocation info
 * (the file's `a` record) is what allocations of one size, from one stack and thread name, have in common. */
#pragma once

#include "collector/output/chunk.h"
#include "common/format/event_record.h"
#include "common/protocol/control.h"

enum { INFO_THREAD_NAME_BITS = 17 };

struct info {
	_Alignas(64) struct event_id event_id;
	uint64_t bytes;
	uint32_t allocations, frees, temporary, longest_age_ms;
	uint64_t total_age_ms;
	uint64_t weight; /* The calls that one allocation stands for, in FILE_WEIGHT_UNITs. */
	uint32_t trace;
};

struct info_table {
	struct info *items;
	size_t count, capacity;
	struct pair_map ids; /* By size, thread name and trace; ids are one more than the file's. */
	struct string_table thread_names;
	uint64_t sample_bytes;
	uint64_t weighted_allocations, weighted_temporary; /* Of the chunks so far. */
	struct chunk_builder *chunks;
};

void info_table_init(struct info_table *table, struct chunk_builder *chunks, uint64_t sample_bytes);
void info_table_deinit(struct info_table *table);

/* Gives the name in the form that info_table_id() takes. */
uint64_t info_table_thread_key(struct info_table *table, const char *name, size_t length);

uint32_t info_table_add(struct info_table *table, uint64_t size, uint64_t thread_key, uint32_t trace);

ALWAYS_INLINE uint32_t info_table_id(struct info_table *table, uint64_t size, uint64_t thread_key, uint32_t trace)
{
	uint32_t id = pair_map_probe(&table->ids, size | thread_key, trace)->id;
	return LIKELY(id) ? id - 1 : info_table_add(table, size, thread_key, trace);
}

/* The end of a chunk has the ages, then the time, then the counts. Each of these starts its figures afresh. */
void info_table_write_ages(struct info_table *table);
void info_table_write_counts(struct info_table *table);
