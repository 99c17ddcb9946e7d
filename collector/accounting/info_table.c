#include "collector/accounting/info_table.h"

#include <math.h>
#include <stdlib.h>

#include "common/format/file_format.h"

enum { THREAD_KEY_SHIFT = 64 - INFO_THREAD_NAME_BITS };

void info_table_init(struct info_table *table, struct chunk_builder *chunks, uint64_t sample_bytes)
{
	*table = (struct info_table){ .chunks = chunks, .sample_bytes = sample_bytes };
	/* No trace has this id. The map then has entries, so that a look-up need not test for that. */
	pair_map_set(&table->ids, 0, UINT32_MAX, 1);
}

void info_table_deinit(struct info_table *table)
{
	free(table->items);
	pair_map_deinit(&table->ids);
	string_table_deinit(&table->thread_names);
}

uint64_t info_table_thread_key(struct info_table *table, const char *name, size_t length)
{
	/* Past the limit, new names count as no name. */
	bool has_room = table->thread_names.strings.count + 1 < 1 << INFO_THREAD_NAME_BITS;
	uint64_t id = has_room ? string_table_intern(&table->thread_names, name, length)
			       : string_table_find(&table->thread_names, name, length);
	return id << THREAD_KEY_SHIFT;
}

static void grow(struct info_table *table)
{
	table->capacity = table->capacity * 2 + 256;
	struct info *infos = aligned_alloc(_Alignof(struct info), table->capacity * sizeof *infos);
	if (!infos)
		out_of_memory();
	if (table->count)
		memcpy(infos, table->items, table->count * sizeof *infos);
	free(table->items);
	table->items = infos;
}

uint32_t info_table_add(struct info_table *table, uint64_t size, uint64_t thread_key, uint32_t trace)
{
	struct info_definition definition = { size, size, trace,
					      .thread_name = string_table_text(&table->thread_names,
									       thread_key >> THREAD_KEY_SHIFT) };
	if (table->sample_bytes) {
		/* One over the chance of being sampled. The library counts each size as one byte more. */
		double calls = -1 / expm1(-((double)size + 1) / (double)table->sample_bytes);
		definition.bytes = llround(calls * (double)size);
		definition.weight = llround(calls * FILE_WEIGHT_UNIT);
	}
	*ARRAY_APPEND(&table->chunks->chunk.definitions.infos) = definition;

	if (table->count == table->capacity)
		grow(table);
	uint32_t id = table->count++;
	struct info *info = &table->items[id];
	*info = (struct info){ .bytes = definition.bytes,
			       .weight = definition.weight ?: FILE_WEIGHT_UNIT,
			       .trace = trace };
	event_id_init(&info->event_id, id);
	pair_map_set(&table->ids, size | thread_key, trace, id + 1);
	return id;
}

struct ages {
	uint64_t trace, total_ms, longest_ms;
};

static int compare_traces(const void *left, const void *right)
{
	const struct ages *a = left, *b = right;
	return (a->trace > b->trace) - (a->trace < b->trace);
}

void info_table_write_ages(struct info_table *table)
{
	ARRAY(struct ages) all = { 0 };
	for (size_t i = 0; i < table->count; i++) {
		struct info *info = &table->items[i];
		if (!info->total_age_ms)
			continue;
		uint64_t total_ms = (unsigned __int128)info->total_age_ms * info->weight / FILE_WEIGHT_UNIT;
		*ARRAY_APPEND(&all) = (struct ages){ info->trace, total_ms, info->longest_age_ms };
		info->total_age_ms = info->longest_age_ms = 0;
	}
	ARRAY_SORT(&all, compare_traces);
	for (size_t i = 0; i < all.count;) {
		struct ages sum = { .trace = all.items[i].trace };
		for (; i < all.count && all.items[i].trace == sum.trace; i++) {
			sum.total_ms += all.items[i].total_ms;
			sum.longest_ms = MAX(sum.longest_ms, all.items[i].longest_ms);
		}
		chunk_builder_add(table->chunks, TAG_AGES, NUMBERS(sum.trace, sum.total_ms, sum.longest_ms));
	}
	free(all.items);
}

void info_table_write_counts(struct info_table *table)
{
	for (size_t id = 0, previous = 0; id < table->count; id++) {
		struct info *info = &table->items[id];
		if (!info->allocations && !info->frees)
			continue;
		record_write(&table->chunks->chunk.index_text, TAG_COUNTS,
			     NUMBERS(id - previous, info->allocations, info->frees, info->temporary));
		table->weighted_allocations += info->allocations * info->weight;
		table->weighted_temporary += info->temporary * info->weight;
		info->allocations = info->frees = info->temporary = 0;
		previous = id;
	}
}
