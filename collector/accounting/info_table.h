/* Numbers a process's allocation infos, and counts what happens to each during the current chunk. An allocation info
 * (the file's `a` record) is what allocations of one size, from one stack and thread name, have in common.
 *
 * A program can make new sizes and names for ever. So when the table has grown large, it forgets the infos that have
 * no live block; one that turns up again is defined anew. A block therefore holds its info's index in this table,
 * which forgetting changes, and not its id in the file. Indices count from 1, and rise with the ids. */
#pragma once

#include "collector/accounting/block_table.h"
#include "collector/accounting/stack_table.h"
#include "collector/output/chunk.h"
#include "common/format/event_record.h"
#include "common/protocol/wire.h"

enum { INFO_SIZE_BITS = 47, INFO_GROUP_LENGTH = 64 };

/* All that an allocation or a free touches, in half a cache line. */
struct info {
	_Alignas(32) uint64_t key; /* The size, plus a thread key. */
	struct event_id event_id;
	uint32_t trace, counts[EVENT_TYPES];
};

struct info_details {
	uint32_t id;
	uint32_t next;        /* The next index with the same hash, or 0. */
	uint32_t live_blocks; /* At the end of the previous chunk. */
	uint8_t entry;        /* An allocator_entry. */
	bool is_used;         /* In an earlier chunk of this file. */
};

/* What one allocation stands for. The weight is in calls times FILE_WEIGHT_UNIT. */
struct info_estimate {
	uint64_t bytes, weight;
};

struct trace_ages {
	uint64_t total_ms, longest_ms;
	uint32_t total_remainder; /* When sampling, in 1 / FILE_WEIGHT_UNIT of a millisecond. */
};

struct info_table {
	struct info *items;
	uint32_t *heads; /* By hash: the latest index, or 0. */
	unsigned shift;
	size_t count, capacity;
	char *items_block; /* In which the items lie. */
	struct info_details *details;
	/* Whether any of INFO_GROUP_LENGTH neighbours has counts. A quiet chunk then ends without reading them all. */
	bool *is_group_used;
	struct info_estimate *estimates; /* NULL unless sampling. */
	ARRAY(struct trace_ages) ages;   /* By trace, of the blocks freed in this chunk. */
	struct string_table thread_names;
	uint32_t next_id;
	size_t busy_count;                  /* Those used in the previous chunk, and those added since. */
	size_t kept_count, kept_name_count; /* What was left after forgetting. */
	uint64_t sample_bytes;
	uint64_t weighted_allocations, weighted_temporary; /* Of the chunks so far. */
	struct chunk_builder *chunks;
	struct stack_table *stacks;
};

void info_table_init(struct info_table *table, struct chunk_builder *chunks, struct stack_table *stacks,
		     uint64_t sample_bytes);
void info_table_deinit(struct info_table *table);

/* Gives the name in the form that an info's key has it. Fails, giving the key of no name, if too many are in use. */
bool info_table_thread_key(struct info_table *table, const char *name, size_t length, uint64_t *key);

/* The index of an info, which is added if it is new. */
uint32_t info_table_index(struct info_table *table, uint64_t key, uint32_t trace, enum wire_op op);

/* For one key, neighbouring traces have neighbouring heads, since they tend to be used together. */
ALWAYS_INLINE uint64_t info_hash(const struct info_table *table, uint64_t key, uint32_t trace)
{
	return key * 0x9e3779b97f4a7c15 + ((uint64_t)trace << table->shift);
}

ALWAYS_INLINE uint32_t *info_table_head(const struct info_table *table, uint64_t key, uint32_t trace)
{
	return &table->heads[info_hash(table, key, trace) >> table->shift];
}

ALWAYS_INLINE uint64_t info_size(const struct info *info)
{
	return info->key & ((UINT64_C(1) << INFO_SIZE_BITS) - 1);
}

ALWAYS_INLINE struct info_estimate info_table_estimate(const struct info_table *table, uint32_t index)
{
	return table->estimates ? table->estimates[index]
				: (struct info_estimate){ info_size(&table->items[index]), FILE_WEIGHT_UNIT };
}

ALWAYS_INLINE void info_table_add_age(struct info_table *table, uint32_t trace, uint64_t age_ms, uint64_t weight)
{
	struct trace_ages *ages = &table->ages.items[trace];
	if (weight == FILE_WEIGHT_UNIT) {
		ages->total_ms += age_ms;
	} else {
		unsigned __int128 weighted = (unsigned __int128)age_ms * weight + ages->total_remainder;
		ages->total_ms += weighted / FILE_WEIGHT_UNIT;
		ages->total_remainder = weighted % FILE_WEIGHT_UNIT;
	}
	ages->longest_ms = MAX(ages->longest_ms, age_ms);
}

/* The end of a chunk has the ages, then the time, then the counts. Each of these starts its figures afresh. */
void info_table_write_ages(struct info_table *table);
void info_table_write_counts(struct info_table *table);

/* Whether enough has been added since the last time to pay for info_table_forget(). */
bool info_table_is_crowded(const struct info_table *table, const struct block_table *blocks);

/* Call it between two chunks. It renumbers the blocks' infos, and the thread keys that `keys` points to. */
void info_table_forget(struct info_table *table, struct block_table *blocks, uint64_t *const *keys, size_t key_count);

/* Call it after info_table_forget() and stack_table_keep(), with the latter's ids. */
void info_table_renumber_traces(struct info_table *table, const uint32_t *new_ids);

/* For the next file: lists the definition of the info at `index`, or retires the info if it has no live block and this
 * file has not used it. Call it for each index in turn; events may be taken in between. */
void info_table_carry(struct info_table *table, uint32_t index, struct file_stack_ids *next_file);

/* Call it between two chunks, once all infos are carried. It gives them their ids in the next file, lists the names
 * of threads, and stores the live blocks by id. */
void info_table_begin_file(struct info_table *table, struct chunk *first);

/* A file's ids are limited. This turns true long before they run out, and the file must then end. */
bool info_table_is_exhausted(const struct info_table *table);
