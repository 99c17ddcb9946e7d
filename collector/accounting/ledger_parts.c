/* Takes the ledger from one file to the next, when a recording is rotated.
 *
 * The process runs on meanwhile, and would wait if its lanes filled. So the next file's definitions are listed a few at
 * a time between rounds of draining, the table of blocks is not touched, and the writer spells out the carried blocks
 * from their counts. What is left for the moment of the change is one pass over the infos, as at any chunk's end. */
#include <stdlib.h>

#include "collector/accounting/ledger.h"

enum { DEFINITIONS_PER_STEP = 4096 };

bool ledger_prepare_part(struct ledger *ledger)
{
	struct info_table *infos = &ledger->infos;
	struct next_part *next = ledger->next_part;
	if (!next) {
		next = ledger->next_part = must_calloc(1, sizeof *next);
		*next = (struct next_part){ .stack_ids.definitions = &next->definitions,
					    .next_info = 1,
					    .known_infos = infos->count };
	}
	/* Each step also keeps up with the infos that have been added since the last, so this ends. */
	size_t least_end = next->next_info + infos->count - next->known_infos;
	size_t limit = least_end + next->stack_ids.trace_count + DEFINITIONS_PER_STEP;
	next->known_infos = infos->count;
	while (next->next_info < infos->count &&
	       (next->next_info <= least_end || next->next_info + next->stack_ids.trace_count < limit))
		info_table_carry(infos, next->next_info++, &next->stack_ids);
	return next->next_info == infos->count;
}

static void adopt_definitions(struct ledger *ledger)
{
	struct pending_definitions *definitions = &ledger->chunks.chunk.definitions;
	pending_definitions_deinit(definitions);
	*definitions = ledger->next_part->definitions;
	buffer_append(&definitions->lines, ledger->remarks.bytes, ledger->remarks.length);
	file_stack_ids_deinit(&ledger->stacks.in_file);
	ledger->stacks.in_file = ledger->next_part->stack_ids;
	ledger->stacks.in_file.definitions = definitions;
	free(ledger->next_part);
	ledger->next_part = NULL;
}

struct chunk *ledger_begin_part(struct ledger *ledger)
{
	struct chunk_builder *chunks = &ledger->chunks;
	adopt_definitions(ledger);
	info_table_begin_file(&ledger->infos, &chunks->chunk);
	ledger->file_start_ms = ledger->now_ms;
	struct chunk *blocks = chunk_builder_finish(chunks);
	blocks->is_carried = true;
	blocks->carried_bytes = ledger->live_bytes;
	blocks->end_ms = ledger->now_ms;
	if (ledger->mappings.tree) {
		mapping_table_write_all(&ledger->mappings);
		ledger_add_time(ledger, ledger->now_ms);
		blocks->next = chunk_builder_finish(chunks);
		blocks->next->end_ms = ledger->now_ms;
	}
	chunk_builder_add(chunks, TAG_CARRIED, NO_NUMBERS);
	if (ledger->older.counts_unrecorded)
		older_frees_count_unrecorded(&ledger->older, chunks);
	if (ledger->is_paused)
		chunk_builder_add(chunks, TAG_PAUSE, NO_NUMBERS);
	return blocks;
}
