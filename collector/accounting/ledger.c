#include "collector/accounting/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"

enum {
	MOST_NOTES = 1000,
	/* A report replays a whole chunk to find the peak. But each chunk's index has a line for each info in use, so
	   with many of those, longer chunks cost less. */
	CHUNK_TEXT_BYTES = 8 << 20,
	CHUNK_TEXT_BYTES_PER_INFO = 256,
	LONGEST_CHUNK_TEXT_BYTES = 64 << 20,
};

void ledger_init(struct ledger *ledger, const struct ledger_settings *settings)
{
	*ledger = (struct ledger){ .filter = settings->sample_bytes ? settings->filter : NULL,
				   .ruby = { .blocks = &ledger->blocks,
					     .infos = &ledger->infos,
					     .stacks = &ledger->stacks,
					     .scripts = &ledger->scripts },
				   .mappings.chunks = &ledger->chunks,
				   .module_files = { .pid = settings->pid, .symbolizer = settings->symbolizer },
				   .listener = settings->listener };
	chunk_builder_init(&ledger->chunks);
	block_table_init(&ledger->blocks);
	stack_table_init(&ledger->stacks, &ledger->chunks.chunk.definitions, settings->symbolizer);
	info_table_init(&ledger->infos, &ledger->chunks, settings->sample_bytes);
}

void ledger_deinit(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->threads.count; i++) {
		free(ledger->threads.items[i]->script);
		free(ledger->threads.items[i]->numbers.items);
		buffer_deinit(&ledger->threads.items[i]->unsent_answer);
		free(ledger->threads.items[i]);
	}
	older_frees_deinit(&ledger->older);
	ruby_figures_deinit(&ledger->ruby);
	script_frames_deinit(&ledger->scripts);
	free(ledger->threads.items);
	free(ledger->latest_blocks.items);
	string_table_deinit(&ledger->said);
	module_files_forget_maps(&ledger->module_files);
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

bool ledger_say(struct ledger *ledger, enum record_tag tag, const char *text)
{
	size_t said = ledger->said.strings.count, length = strlen(text);
	if (said >= MOST_NOTES && tag == TAG_NOTE)
		return false;
	if (said < 2 * MOST_NOTES && string_table_intern(&ledger->said, text, length) > said) {
		record_write_text(&ledger->chunks.chunk.definitions.lines, tag, text, length);
		return true;
	}
	return false;
}

void ledger_add_time(struct ledger *ledger, uint64_t ms)
{
	older_frees_write(&ledger->older, &ledger->chunks);
	chunk_builder_add_time(&ledger->chunks, ms, ledger->live_bytes, ledger->highest_bytes);
	ledger->peak_bytes = MAX(ledger->peak_bytes, ledger->highest_bytes);
	ledger->highest_bytes = ledger->live_bytes;
}

bool ledger_chunk_is_full(const struct ledger *ledger)
{
	size_t limit =
		MIN(CHUNK_TEXT_BYTES + CHUNK_TEXT_BYTES_PER_INFO * ledger->infos.count, LONGEST_CHUNK_TEXT_BYTES);
	return chunk_builder_text_bytes(&ledger->chunks) >= limit ||
	       info_table_is_crowded(&ledger->infos, &ledger->blocks);
}

static void forget_infos(struct ledger *ledger)
{
	AUTO_FREE uint64_t **keys = must_calloc(ledger->threads.count, sizeof *keys);
	for (size_t i = 0; i < ledger->threads.count; i++)
		keys[i] = &ledger->threads.items[i]->name_key;
	info_table_forget(&ledger->infos, &ledger->blocks, keys, ledger->threads.count);
}

struct chunk *ledger_finish_chunk(struct ledger *ledger, uint64_t ms)
{
	ledger_add_time(ledger, ms);
	info_table_write_counts(&ledger->infos);
	block_table_shrink_if_sparse(&ledger->blocks);
	struct chunk *chunk = chunk_builder_finish(&ledger->chunks);
	if (info_table_is_crowded(&ledger->infos, &ledger->blocks))
		forget_infos(ledger);
	return chunk;
}
