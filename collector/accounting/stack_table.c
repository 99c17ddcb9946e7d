#include "collector/accounting/stack_table.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/format/file_format.h"
#include "common/protocol/wire.h"

/* Named frames get addresses that no code has. */
#define NAMED_FRAME_ADDRESSES (UINT64_C(1) << 60)

void file_stack_ids_deinit(struct file_stack_ids *ids)
{
	free(ids->of_trace.items);
	free(ids->of_frame.items);
	*ids = (struct file_stack_ids){ 0 };
}

void stack_table_init(struct stack_table *table, struct pending_definitions *definitions, struct symbolizer *symbolizer)
{
	*table = (struct stack_table){ .in_file.definitions = definitions, .symbolizer = symbolizer };
	callee_table_make_room(&table->callees, 0);
}

void stack_table_deinit(struct stack_table *table)
{
	for (size_t i = 0; i < table->modules.count; i++) {
		symbolizer_release_module(table->symbolizer, table->modules.items[i]->identity.symbols);
		free(table->modules.items[i]->identity.path);
		free(table->modules.items[i]->traces.items);
		free(table->modules.items[i]);
	}
	free(table->modules.items);
	string_table_deinit(&table->module_paths);
	pair_map_deinit(&table->latest_modules);
	range_index_deinit(&table->loaded_modules);
	free(table->traces.items);
	free(table->frames.items);
	free(table->earlier_traces.items);
	free(table->unused_frames.items);
	generated_code_deinit(&table->generated);
	file_stack_ids_deinit(&table->in_file);
	callee_table_deinit(&table->callees);
	pair_map_deinit(&table->set_aside);
	pair_map_deinit(&table->frames_by_address);
}

/* Counts from 1, with 0 for none. */
static uint32_t module_number_at(struct stack_table *table, uint64_t address)
{
	uint64_t number = 0;
	range_index_highest(&table->loaded_modules, address, &number);
	return number;
}

static void index_module(struct stack_table *table, const struct module_identity *identity)
{
	range_index_add(&table->loaded_modules, identity->start, identity->end, identity->number);
}

bool stack_table_has_module(struct stack_table *table, uint64_t start, uint64_t end)
{
	uint32_t number = module_number_at(table, start);
	const struct module_identity *known = number ? &table->modules.items[number - 1]->identity : NULL;
	return known && known->start == start && known->end == end;
}

const char *stack_table_module_path(struct stack_table *table, uint64_t address)
{
	uint32_t number = module_number_at(table, address);
	return number ? table->modules.items[number - 1]->identity.path : NULL;
}

static uint64_t return_address_of(const struct stack_table *table, uint32_t frame)
{
	return table->frames.items[frame - 1].address + 1;
}

/* Its return address no longer leads to the trace. */
static void remove_callee(struct stack_table *table, uint32_t id)
{
	struct trace_definition trace = table->traces.items[id - 1];
	callee_table_remove(&table->callees, trace.parent, return_address_of(table, trace.frame), id);
}

static void unload(struct stack_table *table, struct code_module *module)
{
	for (size_t i = 0; i < module->traces.count; i++) {
		uint32_t id = module->traces.items[i];
		struct trace_definition trace = table->traces.items[id - 1];
		remove_callee(table, id);
		pair_map_set(&table->set_aside, trace.frame, trace.parent, id);
	}
	module->traces.count = 0;
	module->is_loaded = false;
	range_index_remove(&table->loaded_modules, module->identity.number);
}

void stack_table_unload(struct stack_table *table, uint64_t start)
{
	uint32_t number = module_number_at(table, start);
	if (number)
		unload(table, table->modules.items[number - 1]);
}

static bool same_identity(const struct module_identity *a, const struct module_identity *b)
{
	return a->start == b->start && a->end == b->end && a->bias == b->bias && a->symbols == b->symbols &&
	       a->build_id_bytes == b->build_id_bytes && memcmp(a->build_id, b->build_id, a->build_id_bytes) == 0 &&
	       strcmp(a->path, b->path) == 0;
}

void stack_table_load(struct stack_table *table, struct module_identity identity, bool is_profiler)
{
	/* A library that comes back to the same place keeps its frames, so a loop of dlopen takes no more memory. */
	uint32_t path = string_table_intern(&table->module_paths, identity.path, strlen(identity.path));
	uint32_t latest = pair_map_get(&table->latest_modules, identity.start, path);
	for (uint32_t number = latest; number; number = table->modules.items[number - 1]->predecessor) {
		struct code_module *known = table->modules.items[number - 1];
		if (!same_identity(&known->identity, &identity))
			continue;
		if (!known->is_loaded)
			index_module(table, &known->identity);
		known->is_loaded = true;
		symbolizer_release_module(table->symbolizer, identity.symbols);
		free(identity.path);
		return;
	}
	struct code_module *module = must_calloc(1, sizeof *module);
	*module = (struct code_module){ identity, is_profiler, .is_loaded = true, .predecessor = latest };
	*ARRAY_APPEND(&table->modules) = module;
	module->identity.number = table->modules.count;
	pair_map_set(&table->latest_modules, identity.start, path, module->identity.number);
	index_module(table, &module->identity);
}

static uint32_t add_frame(struct stack_table *table, struct frame_definition definition)
{
	uint32_t id = table->unused_frames.count ? table->unused_frames.items[--table->unused_frames.count]
						 : table->frames.count + 1;
	ARRAY_EXTEND(&table->frames, id);
	table->frames.items[id - 1] = definition;
	return id;
}

uint32_t stack_table_add_named_frame(struct stack_table *table, const char *module_name, struct source_frame source)
{
	uint32_t id = add_frame(table, (struct frame_definition){ .module_name = module_name, .source = source });
	table->frames.items[id - 1].address = NAMED_FRAME_ADDRESSES + id - 1;
	return id;
}

static uint32_t code_frame(struct stack_table *table, uint64_t address, uint32_t module_number,
			   struct code_module *module)
{
	uint32_t frame = pair_map_get(&table->frames_by_address, address, module_number);
	if (frame)
		return frame;
	if (module->identity.symbols)
		symbolizer_note(table->symbolizer, module->identity.symbols, address - module->identity.bias);
	frame = add_frame(table, (struct frame_definition){ address, .module = &module->identity });
	pair_map_set(&table->frames_by_address, address, module_number, frame);
	return frame;
}

static uint32_t generated_frame(struct stack_table *table, uint64_t address)
{
	const struct code_place *place = generated_code_place(&table->generated, address);
	uint32_t frame = pair_map_get(&table->frames_by_address, address, place->key);
	if (!frame) {
		frame = add_frame(table, (struct frame_definition){ address, .module_name = place->module,
								    .source = place->source });
		pair_map_set(&table->frames_by_address, address, place->key, frame);
		ARRAY_EXTEND(&table->earlier_traces, (size_t)frame + 1);
		table->earlier_traces.items[frame] = table->traces.count;
	}
	return frame;
}

static uint32_t add_trace(struct stack_table *table, uint32_t parent, uint32_t frame)
{
	*ARRAY_APPEND(&table->traces) = (struct trace_definition){ frame, parent };
	callee_table_make_room(&table->callees, table->traces.count);
	return table->traces.count;
}

uint32_t stack_table_extend_by_frame(struct stack_table *table, uint32_t parent, uint32_t frame)
{
	uint64_t return_address = NAMED_FRAME_ADDRESSES + frame;
	uint32_t trace = callee_table_find(&table->callees, parent, return_address);
	if (!trace)
		callee_table_add(&table->callees, parent, return_address, trace = add_trace(table, parent, frame));
	return trace;
}

uint32_t stack_table_extend_slowly(struct stack_table *table, uint32_t parent, uint64_t return_address)
{
	if (return_address == WIRE_FRAME_CUT) {
		struct source_frame cut = { .function = FILE_FUNCTION_CUT };
		if (!table->cut_frame)
			table->cut_frame = stack_table_add_named_frame(table, FILE_MODULE_PROFILER, cut);
		return stack_table_extend_by_frame(table, parent, table->cut_frame);
	}
	uint32_t module_number = module_number_at(table, return_address - 1);
	struct code_module *module = module_number ? table->modules.items[module_number - 1] : NULL;
	if (module && module->is_profiler)
		return parent;
	uint32_t frame = module ? code_frame(table, return_address - 1, module_number, module)
				: generated_frame(table, return_address - 1);
	uint32_t trace = pair_map_get(&table->set_aside, frame, parent) ?: add_trace(table, parent, frame);
	callee_table_add(&table->callees, parent, return_address, trace);
	if (module)
		*ARRAY_APPEND(&module->traces) = trace;
	return trace;
}

#define RENEWAL_PENDING UINT32_MAX

static uint32_t new_id_of(const struct trace_renewal *renewal, uint32_t id)
{
	return id < renewal->first_id ? id : renewal->new_ids[id - renewal->first_id];
}

void trace_renewal_init(struct trace_renewal *renewal, struct stack_table *table, const uint32_t *frames,
			size_t frame_count)
{
	AUTO_FREE bool *is_replaced = must_calloc(table->frames.count + 1, sizeof *is_replaced);
	uint32_t skipped = table->traces.count;
	for (size_t i = 0; i < frame_count; i++) {
		is_replaced[frames[i]] = true;
		skipped = MIN(skipped,
			      frames[i] < table->earlier_traces.count ? table->earlier_traces.items[frames[i]] : 0);
	}
	uint32_t *new_ids = must_realloc(NULL, table->traces.count - skipped, sizeof *new_ids);
	*renewal = (struct trace_renewal){ table, skipped + 1, .new_ids = new_ids };
	for (uint32_t id = renewal->first_id; id <= table->traces.count; id++) {
		struct trace_definition trace = table->traces.items[id - 1];
		*new_ids++ = is_replaced[trace.frame] || new_id_of(renewal, trace.parent) == RENEWAL_PENDING
				     ? RENEWAL_PENDING
				     : id;
		if (is_replaced[trace.frame])
			remove_callee(table, id);
	}
}

void trace_renewal_deinit(struct trace_renewal *renewal)
{
	free(renewal->new_ids);
	free(renewal->path.items);
}

static uint32_t renew(struct stack_table *table, uint32_t id, uint32_t new_parent)
{
	uint32_t frame = table->traces.items[id - 1].frame;
	const struct frame_definition *definition = &table->frames.items[frame - 1];
	/* No record will use such a stack again, and its address would now pass for generated code. */
	if (definition->module && !table->modules.items[definition->module->number - 1]->is_loaded)
		return id;
	return definition->address >= NAMED_FRAME_ADDRESSES
		       ? stack_table_extend_by_frame(table, new_parent, frame)
		       : stack_table_extend(table, new_parent, definition->address + 1);
}

void trace_renewal_apply(struct trace_renewal *renewal, uint32_t *trace)
{
	struct stack_table *table = renewal->table;
	for (uint32_t id = *trace; new_id_of(renewal, id) == RENEWAL_PENDING; id = table->traces.items[id - 1].parent)
		*ARRAY_APPEND(&renewal->path) = id;
	while (renewal->path.count) {
		uint32_t id = renewal->path.items[--renewal->path.count];
		renewal->new_ids[id - renewal->first_id] =
			renew(table, id, new_id_of(renewal, table->traces.items[id - 1].parent));
	}
	*trace = new_id_of(renewal, *trace);
}

static uint32_t define_frame(const struct stack_table *table, struct file_stack_ids *ids, uint32_t frame)
{
	ARRAY_EXTEND(&ids->of_frame, (size_t)frame + 1);
	if (!ids->of_frame.items[frame]) {
		*ARRAY_APPEND(&ids->definitions->frames) = table->frames.items[frame - 1];
		ids->of_frame.items[frame] = ++ids->frame_count;
	}
	return ids->of_frame.items[frame];
}

uint32_t stack_table_define(const struct stack_table *table, struct file_stack_ids *ids, uint32_t trace)
{
	ARRAY_EXTEND(&ids->of_trace, (size_t)trace + 1);
	uint32_t *of_trace = ids->of_trace.items, callee = 0;
	/* Callers come first in a file. On the way out to the first that it has, each id holds the way back. */
	for (; trace && !of_trace[trace]; trace = table->traces.items[trace - 1].parent) {
		of_trace[trace] = callee;
		callee = trace;
	}
	while (callee) {
		uint32_t frame = define_frame(table, ids, table->traces.items[callee - 1].frame);
		*ARRAY_APPEND(&ids->definitions->traces) = (struct trace_definition){ frame, of_trace[trace] };
		trace = callee;
		callee = of_trace[trace];
		of_trace[trace] = ++ids->trace_count;
	}
	return of_trace[trace];
}

/* Code that is compiled at run time has no end of addresses. Named frames stay, since the lanes refer to them. */
static void forget_code_frames(struct stack_table *table)
{
	AUTO_FREE bool *is_used = must_calloc(table->frames.count + 1, sizeof *is_used);
	for (size_t i = 0; i < table->traces.count; i++)
		is_used[table->traces.items[i].frame] = true;
	AUTO(pair_map_deinit) struct pair_map old = table->frames_by_address;
	table->frames_by_address = (struct pair_map){ 0 };
	ARRAY_EXTEND(&table->in_file.of_frame, table->frames.count + 1);
	for (size_t i = 0; old.entries && i <= old.mask; i++) {
		struct pair_map_entry entry = old.entries[i];
		if (is_used[entry.id]) {
			pair_map_set(&table->frames_by_address, entry.wide, entry.narrow, entry.id);
		} else if (entry.id) {
			*ARRAY_APPEND(&table->unused_frames) = entry.id;
			table->in_file.of_frame.items[entry.id] = 0;
		}
	}
}

static void renumber_module_traces(struct code_module *module, const uint32_t *new_ids)
{
	size_t kept = 0;
	for (size_t i = 0; i < module->traces.count; i++)
		if (new_ids[module->traces.items[i]])
			module->traces.items[kept++] = new_ids[module->traces.items[i]];
	module->traces.count = kept;
}

void stack_table_keep(struct stack_table *table, uint32_t *new_ids)
{
	struct trace_definition *traces = table->traces.items;
	for (size_t id = table->traces.count; id > 0; id--)
		new_ids[traces[id - 1].parent] |= new_ids[id];
	new_ids[0] = 0;
	ARRAY_EXTEND(&table->in_file.of_trace, table->traces.count + 1);
	pair_map_deinit(&table->set_aside);
	/* The old table goes before the new one comes, so that forgetting takes hardly any memory. */
	AUTO_FREE bool *is_found = must_calloc(table->traces.count + 1, sizeof *is_found);
	for (size_t id = 1; id <= table->traces.count; id++)
		is_found[id] = new_ids[id] && callee_table_find(&table->callees, traces[id - 1].parent,
								return_address_of(table, traces[id - 1].frame)) == id;
	callee_table_deinit(&table->callees);
	callee_table_make_room(&table->callees, 0);
	uint32_t kept = 0;
	for (size_t id = 1; id <= table->traces.count; id++) {
		if (!new_ids[id])
			continue;
		struct trace_definition trace = { traces[id - 1].frame, new_ids[traces[id - 1].parent] };
		traces[kept++] = trace;
		new_ids[id] = kept;
		table->in_file.of_trace.items[kept] = table->in_file.of_trace.items[id];
		callee_table_make_room(&table->callees, kept);
		if (is_found[id])
			callee_table_add(&table->callees, trace.parent, return_address_of(table, trace.frame), kept);
		else
			pair_map_set(&table->set_aside, trace.frame, trace.parent, kept);
	}
	table->traces.count = kept;
	table->earlier_traces.count = 0;
	table->in_file.of_trace.count = (size_t)kept + 1;
	for (size_t i = 0; i < table->modules.count; i++)
		renumber_module_traces(table->modules.items[i], new_ids);
	forget_code_frames(table);
}
