#include "collector/accounting/script_figures.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/format/file_format.h"

/* In a block's generation: it is older than the latest Heaptrack.clear. */
#define CLEARED (UINT32_C(1) << 31)

void script_figures_deinit(struct script_figures *figures)
{
	free(figures->accounts.items);
	script_windows_deinit(&figures->windows);
}

static uint32_t *generation_of(struct script_figures *figures, const struct block *block)
{
	return &block_table_extra(figures->blocks, block)->generation;
}

void script_figures_start(struct script_figures *figures)
{
	if (figures->is_on)
		return;
	figures->is_on = true;
	figures->windows = (struct script_windows){ .stacks = figures->stacks, .scripts = figures->scripts };
	block_table_keep_extras(figures->blocks);
	const struct block *block;
	for (size_t position = 0; (block = block_table_next(figures->blocks, &position));)
		script_figures_note_allocation(figures, block);
}

void script_figures_set_generation(struct script_figures *figures, uint32_t gc_count)
{
	if (!figures->has_first_generation)
		figures->first_generation = gc_count;
	figures->has_first_generation = true;
	/* Threads report what they read a moment ago, so a lower count may come later. */
	if (gc_count > figures->first_generation)
		figures->generation = MAX(figures->generation, (gc_count - figures->first_generation) & ~CLEARED);
}

void script_figures_note_allocation(struct script_figures *figures, const struct block *block)
{
	uint32_t trace = figures->infos->items[block->info].trace;
	struct info_estimate estimate = info_table_estimate(figures->infos, block->info);
	while (figures->accounts.count <= trace)
		*ARRAY_APPEND(&figures->accounts) = (struct script_account){ 0 };
	struct script_totals *totals = &figures->accounts.items[trace].since_clear;
	totals->allocations += estimate.weight;
	totals->live_bytes += estimate.bytes;
	figures->allocated_bytes += estimate.bytes;
	*block_table_extra(figures->blocks, block) =
		(struct block_extra){ figures->generation, figures->windows.opened };
	if (figures->windows.open_slots)
		script_windows_note_allocation(&figures->windows, trace, estimate);
}

void script_figures_note_free(struct script_figures *figures, const struct block *block)
{
	uint32_t trace = figures->infos->items[block->info].trace;
	struct info_estimate estimate = info_table_estimate(figures->infos, block->info);
	struct script_account *account = &figures->accounts.items[trace];
	uint32_t birth = *generation_of(figures, block), age = figures->generation - (birth & ~CLEARED);
	account->chunk_total_age += age * estimate.weight;
	account->chunk_longest_age = MAX(account->chunk_longest_age, age);
	if (figures->windows.open_slots)
		script_windows_note_free(&figures->windows, trace, estimate,
					 block_table_extra(figures->blocks, block)->windows_opened);
	if (birth & CLEARED)
		return;
	struct script_totals *totals = &account->since_clear;
	totals->frees += estimate.weight;
	totals->live_bytes -= estimate.bytes;
	totals->total_age += age * estimate.weight;
	totals->longest_age = MAX(totals->longest_age, age);
	figures->freed_bytes += estimate.bytes;
}

void script_figures_write_ages(struct script_figures *figures)
{
	for (size_t trace = 0; trace < figures->accounts.count; trace++) {
		struct script_account *account = &figures->accounts.items[trace];
		if (!account->chunk_longest_age)
			continue;
		uint64_t fields[] = { stack_table_file_id(figures->stacks, trace), 0, 0,
				      account->chunk_total_age / FILE_WEIGHT_UNIT, account->chunk_longest_age };
		chunk_builder_add(figures->infos->chunks, TAG_AGES, fields, ARRAY_LENGTH(fields));
		account->chunk_total_age = account->chunk_longest_age = 0;
	}
}

static void clear(struct script_figures *figures)
{
	figures->allocated_bytes = figures->freed_bytes = 0;
	for (size_t trace = 0; trace < figures->accounts.count; trace++)
		figures->accounts.items[trace].since_clear = (struct script_totals){ 0 };
	const struct block *block;
	for (size_t position = 0; (block = block_table_next(figures->blocks, &position));)
		*generation_of(figures, block) |= CLEARED;
}

/* For each trace, the id in `names` of its innermost line. A trace comes after its parent. */
static uint32_t *locate_traces(const struct script_figures *figures, struct string_table *names)
{
	size_t count = figures->accounts.count;
	uint32_t *locations = must_calloc(count + 1, sizeof *locations), line;
	AUTO(buffer_deinit) struct buffer name = { 0 };
	locations[0] = string_table_intern(names, "[native]", strlen("[native]"));
	for (size_t id = 1; id < count; id++) {
		struct trace_definition trace = figures->stacks->traces.items[id - 1];
		const char *file;
		locations[id] = locations[trace.parent];
		if (!script_frames_locate(figures->scripts, trace.frame, &file, &line))
			continue;
		name.length = 0;
		buffer_printf(&name, "%s:%" PRIu32, file, line);
		locations[id] = string_table_intern(names, name.bytes, name.length);
	}
	return locations;
}

static void add_totals(struct script_totals *sum, const struct script_totals *totals)
{
	sum->allocations += totals->allocations;
	sum->frees += totals->frees;
	sum->live_bytes += totals->live_bytes;
	sum->total_age += totals->total_age;
	sum->longest_age = MAX(sum->longest_age, totals->longest_age);
}

/* The trace that has nothing but this one's innermost line, or 0. */
static uint32_t trace_of_line(struct script_figures *figures, uint32_t trace)
{
	const char *file;
	uint32_t line;
	for (; trace; trace = figures->stacks->traces.items[trace - 1].parent) {
		uint32_t frame = figures->stacks->traces.items[trace - 1].frame;
		if (script_frames_locate(figures->scripts, frame, &file, &line))
			return stack_table_extend_by_frame(figures->stacks, 0, frame);
	}
	return 0;
}

void script_figures_fold(struct script_figures *figures, trace_marks *is_kept)
{
	for (size_t trace = 1; trace < figures->accounts.count; trace++) {
		struct script_totals totals = figures->accounts.items[trace].since_clear;
		if (is_kept->items[trace] || !totals.allocations)
			continue;
		size_t heir = trace_of_line(figures, trace);
		ARRAY_EXTEND(&figures->accounts, heir + 1);
		ARRAY_EXTEND(is_kept, heir + 1);
		is_kept->items[heir] = true;
		figures->accounts.items[trace].since_clear = (struct script_totals){ 0 };
		add_totals(&figures->accounts.items[heir].since_clear, &totals);
	}
}

void script_figures_renumber_traces(struct script_figures *figures, const uint32_t *new_ids)
{
	size_t kept = MIN(figures->accounts.count, 1);
	for (size_t trace = 1; trace < figures->accounts.count; trace++)
		if (new_ids[trace])
			figures->accounts.items[kept++] = figures->accounts.items[trace];
	figures->accounts.count = kept;
	script_windows_forget_traces(&figures->windows);
}

static void write_locations(const struct script_figures *figures, struct buffer *out)
{
	AUTO(string_table_deinit) struct string_table names = { 0 };
	AUTO_FREE uint32_t *locations = locate_traces(figures, &names);
	AUTO_FREE struct script_totals *sums = must_calloc(names.strings.count + 1, sizeof *sums);
	for (size_t trace = 0; trace < figures->accounts.count; trace++)
		add_totals(&sums[locations[trace]], &figures->accounts.items[trace].since_clear);
	for (uint32_t id = 1; id <= names.strings.count; id++) {
		const struct script_totals *sum = &sums[id];
		if (!sum->allocations)
			continue;
		buffer_printf(out, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu32 " ", sum->live_bytes,
			      sum->allocations / FILE_WEIGHT_UNIT, sum->frees / FILE_WEIGHT_UNIT,
			      sum->total_age / FILE_WEIGHT_UNIT, sum->longest_age);
		const char *name = string_table_text(&names, id);
		append_line_text(out, name, strlen(name));
	}
}

bool script_figures_answer(struct script_figures *figures, uint64_t question, uint64_t *words, size_t word_count,
			   struct buffer *unsent)
{
	if (!word_count)
		return false;
	if (question != WIRE_ASK_MORE)
		unsent->length = 0;
	if (question == WIRE_ASK_START)
		script_figures_start(figures);
	if (!figures->is_on)
		return true;
	if (question == WIRE_ASK_CLEAR)
		clear(figures);
	else if (question == WIRE_ASK_TOTALS || question == WIRE_ASK_START)
		buffer_printf(unsent, "%" PRIu64 " %" PRIu64 "\n", figures->allocated_bytes, figures->freed_bytes);
	else if (question == WIRE_ASK_LOCATIONS)
		write_locations(figures, unsent);
	else if (question == WIRE_ASK_OPEN_WINDOW)
		script_windows_open(&figures->windows, unsent);
	else if (question >= WIRE_ASK_CLOSE_WINDOW)
		script_windows_close(&figures->windows, question - WIRE_ASK_CLOSE_WINDOW, unsent);
	size_t bytes = MIN(unsent->length, (word_count - 1) * sizeof *words);
	words[0] = bytes;
	if (bytes) {
		memcpy(words + 1, unsent->bytes, bytes);
		unsent->length -= bytes;
		memmove(unsent->bytes, unsent->bytes + bytes, unsent->length);
	}
	return true;
}
