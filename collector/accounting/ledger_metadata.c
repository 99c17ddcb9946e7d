/* The records that neither allocate nor free: modules, threads, script frames, unmapped ranges and texts. */
#include <stdio.h>
#include <string.h>

#include "collector/accounting/ledger.h"
#include "collector/accounting/stored_pointers.h"
#include "common/allocators/planner.h"
#include "common/base/cleanup.h"
#include "common/base/cursor.h"
#include "common/base/files.h"
#include "common/base/known_allocators.h"

enum { MOST_MODULES = 1 << 20 };

/* The process can change the bytes meanwhile, so they are copied before they are measured. */
static char *copy_text(struct cursor payload)
{
	char *text = must_calloc(cursor_left(&payload) + 1, 1);
	cursor_copy(&payload, cursor_left(&payload), text);
	return text;
}

static void warn_of_unknown_entries(struct ledger *ledger, const struct module_identity *identity)
{
#define IS_THIS_ALLOCATOR(name, has_own_entries, ...) \
	|| ((has_own_entries) && strstr(file_name, "lib" name) == file_name)
	const char *file_name = path_base_name(identity->path);
	if (!(false KNOWN_ALLOCATORS(IS_THIS_ALLOCATOR)))
		return;
	AUTO_CLOSE int fd = module_files_open(&ledger->module_files, identity->start);
	AUTO(module_plan_deinit) struct module_plan plan = { 0 };
	planner_check_library(&plan, fd);
	if (*plan.warning.text && ledger_say(ledger, TAG_MISSING, plan.warning.text))
		ledger->listener(ledger, WIRE_TEXT, WIRE_TEXT_MISSING, plan.warning.text);
}

static bool take_module(struct ledger *ledger, struct cursor payload)
{
	struct wire_module module;
	if (!cursor_copy(&payload, sizeof module, &module) || module.build_id_bytes > sizeof module.build_id ||
	    module.start >= module.end || ledger->stacks.modules.count >= MOST_MODULES)
		return false;
	if (stack_table_has_module(&ledger->stacks, module.start, module.end))
		return true;
	AUTO_FREE char *loader_name = copy_text(payload);
	struct module_identity identity = {
		.start = module.start, .end = module.end, .bias = module.bias, .build_id_bytes = module.build_id_bytes
	};
	memcpy(identity.build_id, module.build_id, module.build_id_bytes);
	if (!module_files_identify(&ledger->module_files, loader_name,
				   (struct range){ module.segment_start, module.segment_end }, &identity)) {
		AUTO_FREE char *note =
			must_format("%s: it was deleted, so its frames have no names; record as root", identity.path);
		ledger_say(ledger, TAG_NOTE, note);
	}
	warn_of_unknown_entries(ledger, &identity);
	stack_table_load(&ledger->stacks, identity, module.is_profiler);
	return true;
}

static bool take_thread(struct ledger *ledger, struct ledger_thread *thread, bool is_new, struct cursor payload)
{
	struct wire_thread announced;
	if (!cursor_copy(&payload, sizeof announced, &announced) || announced.first_lane > thread->lane)
		return false;
	thread->first_lane = announced.first_lane;
	if (!info_table_thread_key(&ledger->infos, announced.name, strnlen(announced.name, sizeof announced.name),
				   &thread->name_key))
		ledger_say(
			ledger, TAG_NOTE,
			"threads of more than 131,071 names held memory at once, so the figures by thread leave some out");
	if (is_new) {
		ledger->latest_blocks.items[thread->lane] = thread->releasing_block = thread->moving_bytes = 0;
		thread->releases_unrecorded = false;
		thread->numbers.count = 0;
	}
	return true;
}

static void note_unreadable_tables(struct ledger *ledger, uint64_t module_start, bool by_libunwind)
{
	const char *path = stack_table_module_path(&ledger->stacks, module_start) ?: "A module";
	/* That code is V8's builtins, which keep frame pointers. */
	if (module_is_node(path))
		return;
	AUTO_FREE char *note = must_format(
		"%s has code without unwind tables that heaptrack can read, so stacks through it may skip frames or end "
		"early%s; build it with -fasynchronous-unwind-tables%s",
		path, by_libunwind ? " unless libunwind found others" : "",
		by_libunwind ? "" : ", or try --unwind=libunwind");
	ledger_say(ledger, TAG_NOTE, note);
}

static void take_text(struct ledger *ledger, uint64_t type, struct cursor payload)
{
	AUTO_FREE char *text = copy_text(payload);
	switch (type) {
	case WIRE_TEXT_MARK:
		older_frees_write(&ledger->older, &ledger->chunks);
		if (birth_clock_start_epoch(&ledger->births))
			chunk_builder_add(&ledger->chunks, TAG_EPOCH, NUMBERS(ledger->births.epoch_starts.count));
		chunk_builder_add_mark(&ledger->chunks, text);
		break;
	case WIRE_TEXT_SUPPRESSION:
		ledger_add_remark(ledger, TAG_SUPPRESSION, text, strlen(text));
		break;
	case WIRE_TEXT_EXEC:
		break;
	default:
		if (!ledger_say(ledger, type == WIRE_TEXT_MISSING ? TAG_MISSING : TAG_NOTE, text))
			return;
	}
	ledger->listener(ledger, WIRE_TEXT, type, text);
}

static bool take_bypass(struct ledger *ledger, struct cursor payload)
{
	uint64_t entries[4];
	if (!cursor_copy(&payload, sizeof entries, entries))
		return false;
	static const char text[] =
		"its heap holds pointers to malloc or free from before the attach; calls through them are "
		"not seen, so blocks freed that way count as leaked; start it under heaptrack to be exact";
	if (stored_pointers_count(ledger->module_files.pid, entries, ARRAY_LENGTH(entries)))
		take_text(ledger, WIRE_TEXT_MISSING, cursor_over(text, sizeof text));
	return true;
}

static bool take_range(struct ledger *ledger, struct ledger_thread *thread, enum wire_op op, uint64_t address,
		       struct cursor payload)
{
	uint64_t bytes;
	if (!cursor_copy(&payload, sizeof bytes, &bytes))
		return false;
	if (op == WIRE_UNMAP && bytes && !ledger->has_paused && !mapping_table_trace_at(&ledger->mappings, address))
		older_frees_note_unrecorded(&ledger->older, ALIGN_UP(bytes, getpagesize()), true);
	if (op == WIRE_REMAP_BEGIN)
		thread->remapping_trace = mapping_table_trace_at(&ledger->mappings, address);
	if (op != WIRE_UNMAP) {
		thread->moving_address = address;
		thread->moving_bytes = op == WIRE_REMAP_BEGIN && thread->remapping_trace ? bytes : 0;
	}
	if (op != WIRE_REMAP_FAILED)
		mapping_table_remove(&ledger->mappings, address, bytes);
	else if (thread->remapping_trace)
		mapping_table_add(&ledger->mappings, address, bytes, thread->remapping_trace);
	return true;
}

static struct script_stack *script_of(struct ledger_thread *thread)
{
	if (!thread->script) {
		thread->script = must_calloc(1, sizeof *thread->script);
		thread->depth = thread->numbers.count = 0;
	}
	return thread->script;
}

static bool take_script_change(struct ledger_thread *thread, enum wire_op op, uint64_t value)
{
	struct script_stack *script = script_of(thread);
	stack_numbers_note_script_change(&thread->numbers);
	return op == WIRE_SCRIPT_FRAME ? script_stack_take_frame(script, value)
				       : script_stack_take_depth(script, value);
}

bool ledger_take_metadata(struct ledger *ledger, struct ledger_thread *thread, uint64_t head, const uint64_t *words)
{
	struct cursor payload = cursor_over(words, wire_head_more_words(head) * sizeof *words);
	uint64_t value = wire_head_value(head);
	enum wire_op op = wire_head_op(head);
	switch (op) {
	case WIRE_STILL_LATEST:
		ledger->latest_blocks.items[thread->first_lane] = value;
		return true;
	case WIRE_UNMAP:
	case WIRE_REMAP_BEGIN:
	case WIRE_REMAP_FAILED:
		return take_range(ledger, thread, op, value, payload);
	case WIRE_THREAD:
		return take_thread(ledger, thread, value, payload);
	case WIRE_UNREADABLE_TABLES:
		if (value)
			note_unreadable_tables(ledger, value, cursor_left(&payload) != 0);
		else
			generated_code_start(&ledger->stacks.generated);
		return true;
	case WIRE_MODULE:
		return take_module(ledger, payload);
	case WIRE_UNLOAD:
		stack_table_unload(&ledger->stacks, value);
		return true;
	case WIRE_PAUSE:
		ledger->has_paused = true;
		ledger->is_paused = value;
		chunk_builder_add(&ledger->chunks, value ? TAG_PAUSE : TAG_RESUME, NO_NUMBERS);
		return true;
	case WIRE_EXIT:
		ledger->listener(ledger, op, value, "");
		return true;
	case WIRE_BYPASS:
		return take_bypass(ledger, payload);
	case WIRE_TEXT:
		take_text(ledger, value, payload);
		return true;
	case WIRE_RUNTIME:
		if (value == WIRE_RUBY)
			script_figures_start(&ledger->figures);
		return script_frames_take_runtime(&ledger->scripts, value, payload);
	case WIRE_SCRIPT_NAME:
		return script_stack_take_name(script_of(thread), &ledger->scripts, &ledger->stacks, value, payload);
	case WIRE_SCRIPT_FRAME:
	case WIRE_SCRIPT_DEPTH:
		return take_script_change(thread, op, value);
	case WIRE_NUMBER_STACK:
		return stack_numbers_set(&thread->numbers, value, thread->traces[thread->depth], thread->depth,
					 thread->script);
	case WIRE_GENERATION:
		script_figures_set_generation(&ledger->figures, value);
		return true;
	case WIRE_QUESTION:
		return script_figures_answer(&ledger->figures, value, (uint64_t *)words, wire_head_more_words(head),
					     &thread->unsent_answer);
	default:
		return false;
	}
}
