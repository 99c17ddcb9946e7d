/* What is kept only for a Ruby process, or for a Python one that has asked: ages in GC generations, and the running
 * totals and windows of heaptrack.rb and heaptrack.py. */
#pragma once

#include "collector/accounting/block_table.h"
#include "collector/accounting/info_table.h"
#include "collector/accounting/script_windows.h"

/* Counts are in FILE_WEIGHT_UNITs, and so are sums of ages. */
struct script_totals {
	uint64_t allocations, frees, live_bytes, total_age;
	uint32_t longest_age;
};

struct script_account {
	struct script_totals since_clear;
	uint64_t chunk_total_age;
	uint32_t chunk_longest_age;
};

/* Off until script_figures_start(). The tables are borrowed from the ledger. */
struct script_figures {
	struct block_table *blocks;
	struct info_table *infos;
	struct stack_table *stacks;
	const struct script_frames *scripts;
	bool is_on, has_first_generation;
	uint32_t first_generation, generation; /* The latter counts from the former. */
	uint64_t allocated_bytes, freed_bytes;
	ARRAY(struct script_account) accounts; /* By trace. */
	struct script_windows windows;
};

void script_figures_deinit(struct script_figures *figures);

/* Blocks that are live by now count as just allocated. */
void script_figures_start(struct script_figures *figures);

void script_figures_set_generation(struct script_figures *figures, uint32_t gc_count);

/* Only when on, and while the block is in the ledger's table. */
void script_figures_note_allocation(struct script_figures *figures, const struct block *block);
void script_figures_note_free(struct script_figures *figures, const struct block *block);

/* Adds `#ages` records, and starts their figures afresh. */
void script_figures_write_ages(struct script_figures *figures);

/* Before stacks are forgotten: moves the totals of each trace that is 0 in `is_kept` to one that has only its innermost
 * line, and keeps that. `is_kept` grows with the traces. */
typedef ARRAY(uint32_t) trace_marks;
void script_figures_fold(struct script_figures *figures, trace_marks *is_kept);

/* Takes the ids that stack_table_keep() gave. */
void script_figures_renumber_traces(struct script_figures *figures, const uint32_t *new_ids);

/* Answers a wire_question in the record's own `words`. `unsent` is the lane's, and holds the rest of a long answer. */
bool script_figures_answer(struct script_figures *figures, uint64_t question, uint64_t *words, size_t word_count,
			   struct buffer *unsent);
