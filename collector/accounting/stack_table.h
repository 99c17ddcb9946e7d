/* Gives each distinct frame and stack of a process an id, and follows which module lies at each address. A trace is a
 * stack: a frame, and the trace of its caller. Ids count from 1, and a trace's id is higher than its parent's.
 *
 * These ids are the table's own. A file gets the definition of a trace, under an id of the file's, when one of its
 * records first needs it. So a new file can start with few stacks, and the table can forget those that are not in use.
 */
#pragma once

#include "collector/accounting/callee_table.h"
#include "collector/accounting/generated_code.h"
#include "collector/output/pending_definitions.h"
#include "common/symbols/range_index.h"

struct code_module {
	struct module_identity identity;
	bool is_profiler, is_loaded;
	uint32_t predecessor;   /* The number of the module that last had its path and its start, or 0. */
	ARRAY(uint32_t) traces; /* Those that end in it, to be set aside if it is unloaded. */
};

/* What one file calls the traces and frames, with 0 for those that it has not defined. */
struct file_stack_ids {
	ARRAY(uint32_t) of_trace, of_frame;
	uint32_t trace_count, frame_count;
	struct pending_definitions *definitions; /* Where new ones are listed. */
};

void file_stack_ids_deinit(struct file_stack_ids *ids);

struct stack_table {
	struct callee_table callees;
	/* By frame and parent: traces to which their address has ceased to lead, in case their module comes back. */
	struct pair_map set_aside;
	struct pair_map frames_by_address; /* By return address, and module or key of a code_place. */
	ARRAY(struct trace_definition) traces;
	ARRAY(struct frame_definition) frames;
	ARRAY(uint32_t) earlier_traces; /* By frame, where known: so many of the first traces do not have it. */
	ARRAY(uint32_t) unused_frames;  /* Ids that may be given again. */
	ARRAY(struct code_module *) modules;
	struct string_table module_paths;
	struct pair_map latest_modules;    /* By start and path. */
	struct range_index loaded_modules; /* Their numbers. */
	struct generated_code generated;
	uint32_t cut_frame;
	struct file_stack_ids in_file;
	struct symbolizer *symbolizer;
};

/* What the file needs is listed in `definitions`. */
void stack_table_init(struct stack_table *table, struct pending_definitions *definitions,
		      struct symbolizer *symbolizer);
void stack_table_deinit(struct stack_table *table);

/* Whether this module is loaded, as far as the table knows. */
bool stack_table_has_module(struct stack_table *table, uint64_t start, uint64_t end);

/* The path of the module that is loaded at an address, or NULL. */
const char *stack_table_module_path(struct stack_table *table, uint64_t address);

/* Takes the identity's path and its symbols. */
void stack_table_load(struct stack_table *table, struct module_identity identity, bool is_profiler);
void stack_table_unload(struct stack_table *table, uint64_t start);

/* Defines a frame that is not machine code. The strings are borrowed until the recording has been written. */
uint32_t stack_table_add_named_frame(struct stack_table *table, const char *module_name, struct source_frame source);

/* The stack of a named frame called by `parent`. */
uint32_t stack_table_extend_by_frame(struct stack_table *table, uint32_t parent, uint32_t frame);

/* Defines the trace for a file, with its callers and frames, as far as that is still to do. */
uint32_t stack_table_define(const struct stack_table *table, struct file_stack_ids *ids, uint32_t trace);

static inline uint32_t stack_table_file_id(struct stack_table *table, uint32_t trace)
{
	return stack_table_define(table, &table->in_file, trace);
}

/* Forgets all other traces than those that are not 0 in `new_ids`, and their callers. It then stores each trace's new
 * id there, which is 0 for one that is forgotten and never higher than the old. */
void stack_table_keep(struct stack_table *table, uint32_t *new_ids);

/* Makes the table stop finding the traces that have one of some frames, and finds what their addresses give now. */
struct trace_renewal {
	struct stack_table *table;
	uint32_t first_id; /* Lower ones stay as they are. */
	uint32_t *new_ids; /* By old trace, from the first. */
	ARRAY(uint32_t) path;
};

void trace_renewal_init(struct trace_renewal *renewal, struct stack_table *table, const uint32_t *frames,
			size_t frame_count);
void trace_renewal_deinit(struct trace_renewal *renewal);

/* The trace must be older than the renewal. */
void trace_renewal_apply(struct trace_renewal *renewal, uint32_t *trace);

uint32_t stack_table_extend_slowly(struct stack_table *table, uint32_t parent, uint64_t return_address);

/* The stack of a return address called by `parent`. */
ALWAYS_INLINE uint32_t stack_table_extend(struct stack_table *table, uint32_t parent, uint64_t return_address)
{
	uint32_t trace = callee_table_find(&table->callees, parent, return_address);
	return LIKELY(trace) ? trace : stack_table_extend_slowly(table, parent, return_address);
}
