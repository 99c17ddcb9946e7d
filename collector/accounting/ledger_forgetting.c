/* Keeps the ledger's memory flat, although a program can make new sizes, thread names and stacks for ever. What has no
 * live block and is not needed by a lane is forgotten, and defined anew if it turns up again.
 *
 * Forgetting goes through all the blocks, so it waits until enough has piled up to pay for that. A program may also
 * return to its many stacks again and again. A sample of the forgotten ones shows that, and then more are kept. */
#include "collector/accounting/ledger.h"
#include "common/base/cleanup.h"

/* One stack in so many is in the sample. More are kept if one in so many new stacks had been forgotten. */
enum { SAMPLE_STEP = 64, RETURNING_SHARE = 4 };

static bool has_many_stacks(const struct ledger *ledger)
{
	const struct stack_turnover *turnover = &ledger->turnover;
	return turnover->spare_count &&
	       ledger->stacks.traces.count > turnover->spare_count + 2 * turnover->kept_count + ledger->blocks.mask;
}

bool ledger_is_crowded(const struct ledger *ledger)
{
	/* The preparing of a part relies on the ids as they are. */
	return !ledger->next_part &&
	       (info_table_is_crowded(&ledger->infos, &ledger->blocks) || has_many_stacks(ledger));
}

static void forget_infos(struct ledger *ledger)
{
	AUTO_FREE uint64_t **keys = must_calloc(ledger->threads.count, sizeof *keys);
	for (size_t i = 0; i < ledger->threads.count; i++)
		keys[i] = &ledger->threads.items[i]->name_key;
	info_table_forget(&ledger->infos, &ledger->blocks, keys, ledger->threads.count);
}

/* By trace. A stack has the same hash whatever its id. */
static uint64_t *hash_stacks(const struct stack_table *stacks)
{
	uint64_t *hashes = must_calloc(stacks->traces.count + 1, sizeof *hashes);
	for (size_t id = 1; id <= stacks->traces.count; id++) {
		struct trace_definition trace = stacks->traces.items[id - 1];
		uint64_t mixed =
			(hashes[trace.parent] ^ stacks->frames.items[trace.frame - 1].address) * 0x9e3779b97f4a7c15;
		hashes[id] = mixed ^ mixed >> 32;
	}
	return hashes;
}

static bool stacks_return(const struct ledger *ledger, const uint64_t *hashes)
{
	size_t sampled = 0, returned = 0;
	for (size_t id = ledger->turnover.kept_count + 1; id <= ledger->stacks.traces.count; id++) {
		if (hashes[id] % SAMPLE_STEP)
			continue;
		sampled++;
		returned += pair_map_get(&ledger->turnover.forgotten, hashes[id], 0);
	}
	return returned * RETURNING_SHARE > sampled;
}

/* Visits what the lanes and the mappings hold. */
static void visit_traces(struct ledger *ledger, trace_visitor *visit, uint32_t *new_ids)
{
	mapping_table_visit_traces(&ledger->mappings, visit, new_ids);
	for (size_t lane = 0; lane < ledger->threads.count; lane++) {
		struct ledger_thread *thread = ledger->threads.items[lane];
		visit(new_ids, &thread->remapping_trace);
		for (size_t depth = 0; depth < ARRAY_LENGTH(thread->traces); depth++)
			if (thread->traces[depth])
				visit(new_ids, &thread->traces[depth]);
		for (size_t i = 0; i < thread->numbers.count; i++)
			visit(new_ids, &thread->numbers.items[i].trace);
		for (size_t i = 0; thread->script && i < thread->script->spliced_count; i++)
			visit(new_ids, &thread->script->frames[i].trace);
	}
}

static void mark_trace(void *new_ids, uint32_t *trace) // NOLINT(readability-non-const-parameter)
{
	((uint32_t *)new_ids)[*trace] = true;
}

static void renumber_trace(void *new_ids, uint32_t *trace)
{
	*trace = ((uint32_t *)new_ids)[*trace];
}

static void forget_stacks(struct ledger *ledger, const uint64_t *hashes)
{
	size_t hashed_count = ledger->stacks.traces.count;
	for (size_t lane = 0; lane < ledger->threads.count; lane++)
		if (ledger->threads.items[lane]->script)
			stack_numbers_drop_traces(&ledger->threads.items[lane]->numbers);
	trace_marks new_ids = { must_calloc(hashed_count + 1, sizeof *new_ids.items), hashed_count + 1,
				hashed_count + 1 };
	for (size_t index = 1; index < ledger->infos.count; index++)
		new_ids.items[ledger->infos.items[index].trace] = true;
	visit_traces(ledger, mark_trace, new_ids.items);
	script_figures_fold(&ledger->figures, &new_ids);

	stack_table_keep(&ledger->stacks, new_ids.items);
	visit_traces(ledger, renumber_trace, new_ids.items);
	info_table_renumber_traces(&ledger->infos, new_ids.items);
	script_figures_renumber_traces(&ledger->figures, new_ids.items);

	ledger->turnover.kept_count = ledger->stacks.traces.count;
	pair_map_deinit(&ledger->turnover.forgotten);
	for (size_t id = 1; id <= hashed_count; id++)
		if (!new_ids.items[id] && hashes[id] % SAMPLE_STEP == 0)
			pair_map_set(&ledger->turnover.forgotten, hashes[id], 0, 1);
	free(new_ids.items);
}

void ledger_forget(struct ledger *ledger)
{
	AUTO_FREE uint64_t *hashes = has_many_stacks(ledger) ? hash_stacks(&ledger->stacks) : NULL;
	bool forgets_stacks = hashes && !stacks_return(ledger, hashes);
	if (hashes && !forgets_stacks)
		ledger->turnover.spare_count = 2 * ledger->stacks.traces.count;
	if (forgets_stacks || info_table_is_crowded(&ledger->infos, &ledger->blocks))
		forget_infos(ledger);
	if (forgets_stacks)
		forget_stacks(ledger, hashes);
}
