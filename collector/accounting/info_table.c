#include "collector/accounting/info_table.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/cleanup.h"

enum {
	FIRST_CAPACITY = 256,
	/* A small table has more heads for each info, since a collision costs a mispredicted branch. */
	SMALL_CAPACITY = 8192,
	MOST_NAMES = (1 << (64 - INFO_SIZE_BITS)) - 1,
	/* This many more infos, or names, are kept before any is forgotten. */
	SPARE_INFOS = 120000,
	SPARE_NAMES = 4096,
};

/* No trace has this id, so no look-up finds an info that has it. */
#define NO_TRACE UINT32_MAX

static void link_info(struct info_table *table, uint32_t index)
{
	if (table->items[index].trace == NO_TRACE)
		return;
	uint32_t *head = info_table_head(table, table->items[index].key, table->items[index].trace);
	table->details[index].next = *head;
	*head = index;
}

static void link_all(struct info_table *table)
{
	size_t head_count = table->capacity * (table->capacity <= SMALL_CAPACITY ? 8 : 2);
	free(table->heads);
	table->heads = must_calloc_populated(head_count, sizeof *table->heads);
	table->shift = __builtin_clzll(head_count) + 1;
	for (size_t index = 1; index < table->count; index++)
		link_info(table, index);
}

/* realloc() moves a large block without copying it, but aligns it less than an info needs. */
static void grow_items(struct info_table *table)
{
	size_t old_offset = (uintptr_t)table->items - (uintptr_t)table->items_block;
	table->items_block = must_realloc(table->items_block, table->capacity + 1, sizeof *table->items);
	table->items = (struct info *)ALIGN_UP((uintptr_t)table->items_block, _Alignof(struct info));
	if ((char *)table->items != table->items_block + old_offset)
		memmove(table->items, table->items_block + old_offset, table->count * sizeof *table->items);
}

static void grow(struct info_table *table)
{
	table->capacity = MAX(table->capacity * 2, FIRST_CAPACITY);
	grow_items(table);
	table->details = must_realloc(table->details, table->capacity, sizeof *table->details);
	size_t groups = table->capacity / INFO_GROUP_LENGTH, old_groups = table->count / INFO_GROUP_LENGTH;
	table->is_group_used = must_realloc(table->is_group_used, groups, sizeof *table->is_group_used);
	memset(table->is_group_used + old_groups, false, groups - old_groups);
	if (table->sample_bytes)
		table->estimates = must_realloc(table->estimates, table->capacity, sizeof *table->estimates);
	link_all(table);
}

void info_table_init(struct info_table *table, struct chunk_builder *chunks, struct stack_table *stacks,
		     uint64_t sample_bytes)
{
	*table = (struct info_table){ .chunks = chunks, .stacks = stacks, .sample_bytes = sample_bytes };
	grow(table);
	/* With this, a look-up need not test for an empty head. */
	table->items[table->count++] = (struct info){ .trace = NO_TRACE };
}

void info_table_deinit(struct info_table *table)
{
	free(table->items_block);
	free(table->heads);
	free(table->details);
	free(table->is_group_used);
	free(table->estimates);
	free(table->ages.items);
	string_table_deinit(&table->thread_names);
}

static void define_name(const struct info_table *table, uint32_t id, struct pending_definitions *definitions)
{
	struct thread_name_definition *definition = ARRAY_APPEND(&definitions->thread_names);
	*definition = (struct thread_name_definition){ .id = id };
	const char *name = string_table_text(&table->thread_names, id);
	memcpy(definition->text, name, strnlen(name, sizeof definition->text - 1));
}

bool info_table_thread_key(struct info_table *table, const char *name, size_t length, uint64_t *key)
{
	size_t known = table->thread_names.strings.count;
	uint64_t id = known < MOST_NAMES ? string_table_intern(&table->thread_names, name, length)
					 : string_table_find(&table->thread_names, name, length);
	if (id > known)
		define_name(table, id, &table->chunks->chunk.definitions);
	*key = id << INFO_SIZE_BITS;
	return id != 0;
}

static struct info_estimate estimate_sample(uint64_t size, uint64_t sample_bytes)
{
	/* One over the chance of being sampled. The library counts each size as one byte more. */
	double calls = -1 / expm1(-((double)size + 1) / (double)sample_bytes);
	return (struct info_estimate){ llround(calls * (double)size), llround(calls * FILE_WEIGHT_UNIT) };
}

static void define_info(const struct info_table *table, uint32_t index, struct file_stack_ids *file)
{
	const struct info *info = &table->items[index];
	struct info_estimate estimate = info_table_estimate(table, index);
	uint32_t trace = stack_table_define(table->stacks, file, info->trace);
	*ARRAY_APPEND(&file->definitions->infos) = (struct info_definition){ estimate.bytes,
									     info_size(info),
									     table->estimates ? estimate.weight : 0,
									     trace,
									     .thread_name = info->key >> INFO_SIZE_BITS,
									     .entry = table->details[index].entry };
}

static uint32_t add_info(struct info_table *table, uint64_t key, uint32_t trace, enum wire_op op)
{
	static const enum allocator_entry entries[] = { [WIRE_MALLOC] = ENTRY_MALLOC,
							[WIRE_CALLOC] = ENTRY_CALLOC,
							[WIRE_ALIGNED] = ENTRY_ALIGNED,
							[WIRE_NEW] = ENTRY_NEW,
							[WIRE_REALLOC] = ENTRY_REALLOC };
	if (table->count == table->capacity)
		grow(table);
	uint32_t index = table->count++, id = table->next_id++;
	struct info *info = &table->items[index];
	*info = (struct info){ key, event_id_make(id), .trace = trace };
	table->details[index] =
		(struct info_details){ id, .entry = op < ARRAY_LENGTH(entries) ? entries[op] : ENTRY_UNKNOWN };
	table->busy_count++;
	link_info(table, index);
	ARRAY_EXTEND(&table->ages, (size_t)trace + 1);
	if (table->estimates)
		table->estimates[index] = estimate_sample(info_size(info), table->sample_bytes);
	define_info(table, index, &table->stacks->in_file);
	return index;
}

uint32_t info_table_index(struct info_table *table, uint64_t key, uint32_t trace, enum wire_op op)
{
	for (uint32_t index = *info_table_head(table, key, trace); index; index = table->details[index].next)
		if (table->items[index].key == key && table->items[index].trace == trace)
			return index;
	return add_info(table, key, trace, op);
}

ALWAYS_INLINE void write_ages_of(struct info_table *table, uint32_t trace)
{
	struct trace_ages *ages = &table->ages.items[trace];
	if (!ages->longest_ms)
		return;
	chunk_builder_add(table->chunks, TAG_AGES,
			  NUMBERS(stack_table_file_id(table->stacks, trace), ages->total_ms, ages->longest_ms));
	ages->total_ms = ages->longest_ms = 0;
}

/* The first index after this one that may have counts, or else one past the end. */
ALWAYS_INLINE size_t next_used(const struct info_table *table, size_t index)
{
	for (index++; index < table->count && !table->is_group_used[index / INFO_GROUP_LENGTH];)
		index = ALIGN_DOWN(index, INFO_GROUP_LENGTH) + INFO_GROUP_LENGTH;
	return index;
}

void info_table_write_ages(struct info_table *table)
{
	/* Either table leads to all the ages, so the shorter is searched. */
	size_t used_count = 0;
	for (size_t group = 0; group < table->capacity / INFO_GROUP_LENGTH; group++)
		used_count += table->is_group_used[group] ? INFO_GROUP_LENGTH : 0;
	if (table->ages.count <= used_count) {
		for (size_t trace = 0; trace < table->ages.count; trace++)
			write_ages_of(table, trace);
		return;
	}
	for (size_t index = 0; (index = next_used(table, index)) < table->count;) {
		const struct info *info = &table->items[index];
		if (info->counts[EVENT_TYPE_FREE] | info->counts[EVENT_TYPE_TEMPORARY_FREE])
			write_ages_of(table, info->trace);
	}
}

void info_table_write_counts(struct info_table *table)
{
	table->busy_count = 0;
	for (size_t index = 0, previous = 0; (index = next_used(table, index)) < table->count;) {
		struct info *info = &table->items[index];
		uint64_t temporary = info->counts[EVENT_TYPE_TEMPORARY_FREE],
			 frees = info->counts[EVENT_TYPE_FREE] + temporary;
		uint64_t allocations = info->counts[EVENT_TYPE_ALLOCATION];
		if (!allocations && !frees)
			continue;
		uint64_t id = table->details[index].id, weight = info_table_estimate(table, index).weight;
		record_write(&table->chunks->chunk.index_text, TAG_COUNTS,
			     NUMBERS(id - previous, allocations, frees, temporary));
		table->weighted_allocations += allocations * weight;
		table->weighted_temporary += temporary * weight;
		table->details[index].live_blocks += allocations - frees;
		table->details[index].is_used = true;
		memset(info->counts, 0, sizeof info->counts);
		previous = id;
		table->busy_count++;
	}
	memset(table->is_group_used, false, table->capacity / INFO_GROUP_LENGTH);
}

bool info_table_is_crowded(const struct info_table *table, const struct block_table *blocks)
{
	size_t traces = table->ages.count, names = table->thread_names.strings.count;
	return table->count > SPARE_INFOS + 2 * table->kept_count + 2 * traces + blocks->mask ||
	       names > SPARE_NAMES + 2 * table->kept_name_count + blocks->mask / 16;
}

static void rename_key(struct info_table *table, const struct string_table *old_names, uint32_t *new_ids, uint64_t *key)
{
	uint64_t old_id = *key >> INFO_SIZE_BITS, thread_key;
	if (old_id && !new_ids[old_id]) {
		const char *name = string_table_text(old_names, old_id);
		info_table_thread_key(table, name, strlen(name), &thread_key);
		new_ids[old_id] = thread_key >> INFO_SIZE_BITS;
	}
	*key += (new_ids[old_id] - old_id) << INFO_SIZE_BITS;
}

static void forget_names(struct info_table *table, uint64_t *const *keys, size_t key_count)
{
	AUTO(string_table_deinit) struct string_table old_names = table->thread_names;
	AUTO_FREE uint32_t *new_ids = must_calloc(old_names.strings.count + 1, sizeof *new_ids);
	table->thread_names = (struct string_table){ 0 };
	for (size_t i = 0; i < key_count; i++)
		rename_key(table, &old_names, new_ids, keys[i]);
	for (size_t index = 1; index < table->count; index++)
		rename_key(table, &old_names, new_ids, &table->items[index].key);
	table->kept_name_count = table->thread_names.strings.count;
}

void info_table_forget(struct info_table *table, struct block_table *blocks, uint64_t *const *keys, size_t key_count)
{
	AUTO_FREE uint32_t *new_indices = must_calloc(table->count, sizeof *new_indices);
	size_t kept = 1;
	for (size_t index = 1; index < table->count; index++) {
		if (!table->details[index].live_blocks)
			continue;
		table->items[kept] = table->items[index];
		table->details[kept] = table->details[index];
		if (table->estimates)
			table->estimates[kept] = table->estimates[index];
		new_indices[index] = kept++;
	}
	struct block *block;
	for (size_t position = 0; (block = block_table_next(blocks, &position));)
		block->info = new_indices[block->info];
	table->count = table->kept_count = kept;
	record_write(&table->chunks->chunk.definitions.lines, TAG_FORGET, NO_NUMBERS);
	forget_names(table, keys, key_count);
	link_all(table);
}

void info_table_renumber_traces(struct info_table *table, const uint32_t *new_ids)
{
	for (size_t index = 1; index < table->count; index++)
		table->items[index].trace = new_ids[table->items[index].trace];
	table->ages.count = 0;
	ARRAY_EXTEND(&table->ages, table->stacks->traces.count + 1);
	link_all(table);
}

void info_table_carry(struct info_table *table, uint32_t index, struct file_stack_ids *next_file)
{
	struct info *info = &table->items[index];
	const struct info_details *details = &table->details[index];
	/* It keeps its index, so no block needs to change. If it turns up again, that is a new info. */
	if (!details->live_blocks && !details->is_used && !info->counts[EVENT_TYPE_ALLOCATION])
		info->trace = NO_TRACE;
	if (info->trace != NO_TRACE)
		define_info(table, index, next_file);
}

void info_table_begin_file(struct info_table *table, struct chunk *first)
{
	for (size_t id = 1; id <= table->thread_names.strings.count; id++)
		define_name(table, id, &first->definitions);
	ARRAY_RESERVE(&first->carried_blocks, first->definitions.infos.count);
	table->next_id = 0;
	for (size_t index = 1; index < table->count; index++) {
		if (table->items[index].trace == NO_TRACE)
			continue;
		struct info_details *details = &table->details[index];
		details->id = table->next_id++;
		details->is_used = false;
		table->items[index].event_id = event_id_make(details->id);
		*ARRAY_APPEND(&first->carried_blocks) = details->live_blocks;
	}
}

bool info_table_is_exhausted(const struct info_table *table)
{
	return table->next_id > UINT32_MAX - (1 << 28) || table->stacks->in_file.trace_count > 1 << 27;
}
