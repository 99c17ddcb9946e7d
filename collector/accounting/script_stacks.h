/* Puts a Ruby or Python interpreter's frames among the native ones, and folds the interpreter's own frames away from
 * its outermost evaluation loop to its innermost. */
#pragma once

#include "collector/accounting/stack_table.h"
#include "common/base/cursor.h"
#include "common/protocol/wire.h"

/* A frame of a native stack that is stored for later splicing. */
struct native_node {
	uint64_t address;
	uint64_t callers_hash;  /* Of the addresses further out. */
	uint32_t parent, depth; /* Nodes count from 1. */
};

/* One lane's script frames, and the native stacks that they are spliced with. Empty when zeroed. */
struct script_stack {
	uint32_t count;
	uint32_t spliced_count; /* The frames that have a `trace`. */
	bool has_changed;       /* Since the latest script_stack_splice(). */
	struct script_stack_frame {
		uint32_t frame, host, trace;
		uint64_t callers_hash; /* The trace holds for any native stack that has this at the host. */
	} frames[WIRE_MAX_SCRIPT_FRAMES];
	/* The previous native stack that came with its frames. */
	struct native_frames {
		uint64_t addresses[WIRE_MAX_FRAMES + 1], callers_hashes[WIRE_MAX_FRAMES + 2]; /* By depth, from 1. */
	} previous;
	struct native_frames unpacked;                              /* Room for the inner frames of a stored stack. */
	uint32_t previous_nodes[WIRE_MAX_FRAMES + 1], stored_depth; /* It has nodes down to that depth. */
	ARRAY(struct native_node) nodes;
	uint32_t slots[WIRE_SCRIPT_SLOTS];
};

/* The stack may be NULL. */
void script_stack_destroy(struct script_stack *stack);

/* What all lanes share. Empty when zeroed. */
struct script_frames {
	const char *module_name;
	uint64_t module_start, module_bytes;
	struct string_table names; /* Each is a function and a file, with a NUL between. */
	struct pair_map ids;       /* By name and line. */
	struct pair_map names_by_id, lines_by_id;
};

void script_frames_deinit(struct script_frames *frames);

/* The file and line of a frame. False unless it is a script's and has a line. */
bool script_frames_locate(const struct script_frames *frames, uint32_t frame, const char **file, uint32_t *line);

/* These take the record of the same name, and fail if it is malformed. */
bool script_frames_take_runtime(struct script_frames *frames, uint64_t value, struct cursor payload);
bool script_stack_take_name(struct script_stack *stack, struct script_frames *frames, struct stack_table *table,
			    uint64_t value, struct cursor payload);
bool script_stack_take_frame(struct script_stack *stack, uint64_t value);
bool script_stack_take_depth(struct script_stack *stack, uint64_t value);

/* The trace of the stack in which `count` native frames, innermost first, follow the `kept` outer ones. `traces` is
 * the lane's, by native depth. */
uint32_t script_stack_splice(struct script_stack *stack, const struct script_frames *frames, struct stack_table *table,
			     uint32_t *traces, size_t kept, const uint64_t *fresh, size_t count);

/* Stores the previous native stack, which has `depth` frames, and returns its innermost node. */
uint32_t script_stack_store_native(struct script_stack *stack, size_t depth);

/* Drops all the nodes. */
void script_stack_forget_natives(struct script_stack *stack);

/* The trace of a stored native stack with the lane's script frames. The lane's previous stack does not change. */
uint32_t script_stack_splice_stored(struct script_stack *stack, const struct script_frames *frames,
				    struct stack_table *table, uint32_t node);
