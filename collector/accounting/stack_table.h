/* Gives each distinct frame and stack of a process an id, and follows which module lies at each address. A trace is a
 * stack: a frame, and the trace of its caller. Ids count from 1, and a trace's id is higher than its parent's. */
#pragma once

#include "collector/output/pending_definitions.h"

struct code_module {
	struct module_identity identity;
	bool is_profiler, is_loaded, is_defined;
	ARRAY(uint32_t) traces; /* Those that end in it, to be set aside if it is unloaded. */
};

struct stack_table {
	/* By trace id: the return address that leads from it to the next id, or 0. A new stack's frames get consecutive
	 * ids, so most steps are found here side by side, and stay out of the hash table with its cache misses. */
	ARRAY(uint64_t) step_to_next;
	struct pair_map traces_by_address; /* The other steps, by return address and parent. */
	struct pair_map
		traces_by_frame; /* By frame and parent: those of unloaded modules, and those of named frames. */
	struct pair_map frames;  /* By return address and module. */
	ARRAY(struct trace_definition) traces;
	ARRAY(uint64_t) frame_addresses;
	ARRAY(struct code_module *) modules;
	bool keeps_frames; /* For a heap graph. Set it before the first frame. */
	ARRAY(struct frame_definition) kept_frames;
	uint32_t cut_frame;
	struct pending_definitions *definitions;
	struct symbolizer *symbolizer;
};

/* New things are listed in `definitions`. */
void stack_table_init(struct stack_table *table, struct pending_definitions *definitions,
		      struct symbolizer *symbolizer);
void stack_table_deinit(struct stack_table *table);

/* Whether this module is loaded, as far as the table knows. */
bool stack_table_has_module(const struct stack_table *table, uint64_t start, uint64_t end);

/* The path of the module that is loaded at an address, or NULL. */
const char *stack_table_module_path(const struct stack_table *table, uint64_t address);

/* Takes the identity's path. */
void stack_table_load(struct stack_table *table, struct module_identity identity, bool is_profiler);
void stack_table_unload(struct stack_table *table, uint64_t start);

/* Defines a frame that is not machine code. The strings are borrowed until the recording has been written. */
uint32_t stack_table_add_named_frame(struct stack_table *table, const char *module_name, struct source_frame source);

/* The stack of a named frame called by `parent`. */
uint32_t stack_table_extend_by_frame(struct stack_table *table, uint32_t parent, uint32_t frame);

uint32_t stack_table_extend_slowly(struct stack_table *table, uint32_t parent, uint64_t return_address);

#define STACK_TABLE_STALE UINT32_MAX

/* The stack of a return address called by `parent`. */
ALWAYS_INLINE uint32_t stack_table_extend(struct stack_table *table, uint32_t parent, uint64_t return_address)
{
	if (table->step_to_next.items[parent] == return_address && LIKELY(return_address))
		return parent + 1;
	uint32_t trace = pair_map_probe(&table->traces_by_address, return_address, parent)->id;
	return LIKELY(trace && trace != STACK_TABLE_STALE) ? trace
							   : stack_table_extend_slowly(table, parent, return_address);
}
