/* Brings the stacks up to date when generated code gets its name late, or is replaced by other code at its address. */
#include "collector/accounting/ledger.h"
#include "common/base/cleanup.h"

static bool is_in_file(const struct file_stack_ids *ids, uint32_t frame)
{
	return frame < ids->of_frame.count && ids->of_frame.items[frame];
}

static void rename_in_file(const struct file_stack_ids *ids, uint32_t frame, const struct code_place *place)
{
	if (is_in_file(ids, frame))
		*ARRAY_APPEND(&ids->definitions->late_names) =
			(struct late_name_definition){ ids->of_frame.items[frame], place->module, place->source };
}

static void rename_frame(struct ledger *ledger, uint32_t frame, const struct code_place *place)
{
	struct frame_definition *definition = &ledger->stacks.frames.items[frame - 1];
	definition->module_name = place->module;
	definition->source = place->source;
	rename_in_file(&ledger->stacks.in_file, frame, place);
	if (ledger->next_part)
		rename_in_file(&ledger->next_part->stack_ids, frame, place);
}

/* The library sends a stack by its number, or as a change to the previous one, and knows nothing of replaced code. */
static void renew_lanes(struct ledger *ledger, const uint32_t *replaced_frames, size_t count)
{
	AUTO(trace_renewal_deinit) struct trace_renewal renewal;
	trace_renewal_init(&renewal, &ledger->stacks, replaced_frames, count);
	for (size_t lane = 0; lane < ledger->threads.count; lane++) {
		struct ledger_thread *thread = ledger->threads.items[lane];
		for (size_t depth = 0; depth <= thread->depth; depth++)
			trace_renewal_apply(&renewal, &thread->traces[depth]);
		for (size_t i = 0; i < thread->numbers.count; i++)
			trace_renewal_apply(&renewal, &thread->numbers.items[i].trace);
		for (size_t i = 0; thread->script && i < thread->script->spliced_count; i++)
			trace_renewal_apply(&renewal, &thread->script->frames[i].trace);
	}
}

static void note_doubt(struct ledger *ledger, enum code_change_type type)
{
	if (type == CODE_NAMED_LATE)
		ledger_say(
			ledger, TAG_NOTE,
			"some generated code was named only after it had run; if other code had taken its address by "
			"then, it has that name");
	else if (type == CODE_REPLACED)
		ledger_say(
			ledger, TAG_NOTE,
			"addresses of generated code were reused; calls within some milliseconds of that may have the "
			"name of the other code");
}

void ledger_update_generated_code(struct ledger *ledger, bool is_last)
{
	struct generated_code *code = &ledger->stacks.generated;
	if (!code->is_started)
		return;
	generated_code_update(code, is_last);
	ARRAY(uint32_t) replaced = { 0 };
	for (size_t i = 0; i < code->changes.count; i++) {
		const struct code_change *change = &code->changes.items[i];
		uint32_t frame =
			pair_map_get(&ledger->stacks.frames_by_address, change->place.address, change->place.key);
		if (!frame)
			continue;
		if (is_in_file(&ledger->stacks.in_file, frame))
			note_doubt(ledger, change->type);
		if (change->type == CODE_NAMED || change->type == CODE_NAMED_LATE)
			rename_frame(ledger, frame, &change->place);
		else
			*ARRAY_APPEND(&replaced) = frame;
	}
	code->changes.count = 0;
	if (replaced.count)
		renew_lanes(ledger, replaced.items, replaced.count);
	free(replaced.items);
	for (int format = 0; is_last && format < CODE_LOG_FORMAT_COUNT; format++) {
		AUTO_FREE char *problem = generated_code_problem(code, format);
		if (problem)
			ledger_say(ledger, TAG_NOTE, problem);
	}
}
