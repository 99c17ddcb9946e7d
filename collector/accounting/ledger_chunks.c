/* Decides when a chunk is full, and ends it. */
#include "collector/accounting/ledger.h"

enum {
	/* A report replays a whole chunk to find the peak. But each chunk's index has a line for each info in use, so
	   with many of those, longer chunks cost less. */
	CHUNK_TEXT_BYTES = 8 << 20,
	CHUNK_TEXT_BYTES_PER_INFO = 256,
	LONGEST_CHUNK_TEXT_BYTES = 64 << 20,
};

bool ledger_chunk_is_full(const struct ledger *ledger)
{
	size_t limit =
		MIN(CHUNK_TEXT_BYTES + CHUNK_TEXT_BYTES_PER_INFO * ledger->infos.count, LONGEST_CHUNK_TEXT_BYTES);
	return chunk_builder_text_bytes(&ledger->chunks) >= limit || ledger_is_crowded(ledger);
}

struct chunk *ledger_finish_chunk(struct ledger *ledger, uint64_t ms)
{
	ledger_add_time(ledger, ms);
	info_table_write_counts(&ledger->infos);
	block_table_shrink_if_sparse(&ledger->blocks);
	struct chunk *chunk = chunk_builder_finish(&ledger->chunks);
	chunk->end_ms = ms;
	if (ledger_is_crowded(ledger))
		ledger_forget(ledger);
	return chunk;
}
