#include "collector/accounting/ledger.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_NOTES = 1000 };

void ledger_init(struct ledger *ledger, const struct ledger_settings *settings)
{
	*ledger = (struct ledger){ .filter = settings->sample_bytes ? settings->filter : NULL,
				   .figures = { .blocks = &ledger->blocks,
						.infos = &ledger->infos,
						.stacks = &ledger->stacks,
						.scripts = &ledger->scripts },
				   .mappings = { .chunks = &ledger->chunks, .stacks = &ledger->stacks },
				   .turnover.spare_count = settings->spare_stacks,
				   .module_files = { .pid = settings->pid, .symbolizer = settings->symbolizer },
				   .listener = settings->listener };
	chunk_builder_init(&ledger->chunks);
	block_table_init(&ledger->blocks);
	stack_table_init(&ledger->stacks, &ledger->chunks.chunk.definitions, settings->symbolizer);
	ledger->stacks.generated.pid = settings->pid;
	info_table_init(&ledger->infos, &ledger->chunks, &ledger->stacks, settings->sample_bytes);
}

void ledger_deinit(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->threads.count; i++) {
		script_stack_destroy(ledger->threads.items[i]->script);
		free(ledger->threads.items[i]->numbers.items);
		buffer_deinit(&ledger->threads.items[i]->unsent_answer);
		free(ledger->threads.items[i]);
	}
	if (ledger->next_part) {
		pending_definitions_deinit(&ledger->next_part->definitions);
		file_stack_ids_deinit(&ledger->next_part->stack_ids);
		free(ledger->next_part);
	}
	pair_map_deinit(&ledger->turnover.forgotten);
	buffer_deinit(&ledger->remarks);
	birth_clock_deinit(&ledger->births);
	older_frees_deinit(&ledger->older);
	script_figures_deinit(&ledger->figures);
	script_frames_deinit(&ledger->scripts);
	free(ledger->threads.items);
	free(ledger->latest_blocks.items);
	free(ledger->displaced.items);
	string_table_deinit(&ledger->said);
	module_files_forget_view(&ledger->module_files);
	mapping_table_deinit(&ledger->mappings);
	info_table_deinit(&ledger->infos);
	stack_table_deinit(&ledger->stacks);
	block_table_deinit(&ledger->blocks);
	chunk_builder_deinit(&ledger->chunks);
}

struct ledger_thread *ledger_thread(struct ledger *ledger, uint32_t lane)
{
	while (ledger->threads.count <= lane) {
		struct ledger_thread *thread = must_calloc(1, sizeof *thread);
		thread->lane = thread->first_lane = ledger->threads.count;
		*ARRAY_APPEND(&ledger->latest_blocks) = 0;
		*ARRAY_APPEND(&ledger->threads) = thread;
	}
	return ledger->threads.items[lane];
}

void ledger_add_remark(struct ledger *ledger, enum record_tag tag, const char *text, size_t length)
{
	record_write_text(&ledger->chunks.chunk.definitions.lines, tag, text, length);
	record_write_text(&ledger->remarks, tag, text, length);
	ledger->has_suppressions |= tag == TAG_SUPPRESSION;
}

bool ledger_say(struct ledger *ledger, enum record_tag tag, const char *text)
{
	size_t said = ledger->said.strings.count, length = strlen(text);
	if (said >= MOST_NOTES && tag == TAG_NOTE)
		return false;
	if (said < 2 * MOST_NOTES && string_table_intern(&ledger->said, text, length) > said) {
		ledger_add_remark(ledger, tag, text, length);
		return true;
	}
	return false;
}

/* A round of draining adds far less than the last eighth of a large table. */
static uint64_t if_nearly_full(size_t count, size_t limit, uint64_t doubled_bytes)
{
	return count >= limit - limit / 8 ? doubled_bytes : 0;
}

uint64_t ledger_coming_growth_bytes(const struct ledger *ledger)
{
	enum { BYTES_PER_INFO = 64, BYTES_PER_TRACE = 48 };
	const struct block_table *blocks = &ledger->blocks;
	const struct info_table *infos = &ledger->infos;
	const struct stack_table *stacks = &ledger->stacks;
	const struct pair_map *callees = &stacks->callees.others;
	return if_nearly_full(blocks->count, blocks->count_limit, 2 * (blocks->mask + 1) * sizeof *blocks->buckets) +
	       if_nearly_full(infos->count, infos->capacity, 2 * infos->capacity * BYTES_PER_INFO) +
	       if_nearly_full(callees->count, callees->mask / 2, 2 * (callees->mask + 1) * sizeof *callees->entries) +
	       if_nearly_full(stacks->traces.count, stacks->traces.capacity, stacks->traces.capacity * BYTES_PER_TRACE);
}

void ledger_set_time(struct ledger *ledger, uint64_t ms)
{
	ledger->now_ms = ms;
	birth_clock_set(&ledger->births, ms, &ledger->blocks);
}

void ledger_add_time(struct ledger *ledger, uint64_t ms)
{
	older_frees_write(&ledger->older, &ledger->chunks);
	chunk_builder_add_time(&ledger->chunks, ms - ledger->file_start_ms, ledger->live_bytes, ledger->highest_bytes);
	ledger->peak_bytes = MAX(ledger->peak_bytes, ledger->highest_bytes);
	ledger->highest_bytes = ledger->live_bytes;
}
