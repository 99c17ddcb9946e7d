#include "collector/accounting/stack_table.h"

#include <stdlib.h>
#include <string.h>

#include "common/format/file_format.h"
#include "common/protocol/wire.h"

/* Named frames get addresses that no code has. */
#define NAMED_FRAME_ADDRESSES (UINT64_C(1) << 60)

void stack_table_init(struct stack_table *table, struct pending_definitions *definitions, struct symbolizer *symbolizer)
{
	*table = (struct stack_table){ .definitions = definitions, .symbolizer = symbolizer };
	*ARRAY_APPEND(&table->step_to_next) = 0;
	/* The map then has entries, so that a look-up need not test for that. */
	pair_map_set(&table->traces_by_address, WIRE_FRAME_CUT, 0, STACK_TABLE_STALE);
}

void stack_table_deinit(struct stack_table *table)
{
	for (size_t i = 0; i < table->modules.count; i++) {
		free(table->modules.items[i]->identity.path);
		free(table->modules.items[i]->traces.items);
		free(table->modules.items[i]);
	}
	free(table->modules.items);
	free(table->traces.items);
	free(table->step_to_next.items);
	free(table->frame_addresses.items);
	free(table->kept_frames.items);
	pair_map_deinit(&table->traces_by_address);
	pair_map_deinit(&table->traces_by_frame);
	pair_map_deinit(&table->frames);
}

/* Counts from 1, with 0 for none. */
static uint32_t module_number_at(const struct stack_table *table, uint64_t address)
{
	for (size_t i = table->modules.count; i > 0; i--) {
		const struct code_module *module = table->modules.items[i - 1];
		if (module->is_loaded && address >= module->identity.start && address < module->identity.end)
			return i;
	}
	return 0;
}

bool stack_table_has_module(const struct stack_table *table, uint64_t start, uint64_t end)
{
	uint32_t number = module_number_at(table, start);
	const struct module_identity *known = number ? &table->modules.items[number - 1]->identity : NULL;
	return known && known->start == start && known->end == end;
}

const char *stack_table_module_path(const struct stack_table *table, uint64_t address)
{
	uint32_t number = module_number_at(table, address);
	return number ? table->modules.items[number - 1]->identity.path : NULL;
}

static void unload(struct stack_table *table, struct code_module *module)
{
	for (size_t i = 0; i < module->traces.count; i++) {
		uint32_t id = module->traces.items[i];
		struct trace_definition trace = table->traces.items[id - 1];
		if (id == trace.parent + 1)
			table->step_to_next.items[trace.parent] = 0;
		else
			pair_map_set(&table->traces_by_address, table->frame_addresses.items[trace.frame - 1] + 1,
				     trace.parent, STACK_TABLE_STALE);
		pair_map_set(&table->traces_by_frame, trace.frame, trace.parent, id);
	}
	module->traces.count = 0;
	module->is_loaded = module->is_defined = false;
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
	for (size_t i = 0; i < table->modules.count; i++) {
		if (same_identity(&table->modules.items[i]->identity, &identity)) {
			table->modules.items[i]->is_loaded = true;
			free(identity.path);
			return;
		}
	}
	struct code_module *module = must_calloc(1, sizeof *module);
	*module = (struct code_module){ identity, is_profiler, .is_loaded = true };
	*ARRAY_APPEND(&table->modules) = module;
}

static uint32_t add_frame(struct stack_table *table, struct frame_definition definition)
{
	*ARRAY_APPEND(&table->definitions->frames) = definition;
	*ARRAY_APPEND(&table->frame_addresses) = definition.address;
	if (table->keeps_frames)
		*ARRAY_APPEND(&table->kept_frames) = definition;
	return table->frame_addresses.count;
}

uint32_t stack_table_add_named_frame(struct stack_table *table, const char *module_name, struct source_frame source)
{
	uint64_t address = NAMED_FRAME_ADDRESSES + table->frame_addresses.count;
	return add_frame(table, (struct frame_definition){ address, .module_name = module_name, .source = source });
}

static uint32_t code_frame(struct stack_table *table, uint64_t address, uint32_t module_number,
			   struct code_module *module)
{
	uint32_t frame = pair_map_get(&table->frames, address, module_number);
	if (frame)
		return frame;
	struct frame_definition definition = { .address = address };
	if (module) {
		definition.module = &module->identity;
		definition.defines_module = !module->is_defined;
		module->is_defined = true;
		if (module->identity.symbols)
			symbolizer_prefetch(table->symbolizer, module->identity.symbols,
					    address - module->identity.bias);
	}
	frame = add_frame(table, definition);
	pair_map_set(&table->frames, address, module_number, frame);
	return frame;
}

static uint32_t add_trace(struct stack_table *table, uint32_t parent, uint32_t frame)
{
	*ARRAY_APPEND(&table->definitions->traces) = *ARRAY_APPEND(&table->traces) =
		(struct trace_definition){ frame, parent };
	*ARRAY_APPEND(&table->step_to_next) = 0;
	return table->traces.count;
}

uint32_t stack_table_extend_by_frame(struct stack_table *table, uint32_t parent, uint32_t frame)
{
	uint32_t trace = pair_map_get(&table->traces_by_frame, frame, parent);
	if (!trace)
		pair_map_set(&table->traces_by_frame, frame, parent, trace = add_trace(table, parent, frame));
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
	uint32_t frame = code_frame(table, return_address - 1, module_number, module);
	uint32_t trace = pair_map_get(&table->traces_by_frame, frame, parent) ?: add_trace(table, parent, frame);
	if (trace == parent + 1 && return_address)
		table->step_to_next.items[parent] = return_address;
	else
		pair_map_set(&table->traces_by_address, return_address, parent, trace);
	if (module)
		*ARRAY_APPEND(&module->traces) = trace;
	return trace;
}
