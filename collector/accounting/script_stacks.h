/* Puts a Ruby or Python interpreter's frames among the native ones, and folds the interpreter's own frames away from
 * its outermost evaluation loop to its innermost. */
#pragma once

#include "collector/accounting/stack_table.h"
#include "common/base/cursor.h"
#include "common/protocol/wire.h"

/* One lane's previous stack, with its native frames and its script frames. */
struct script_stack {
	uint32_t count;
	uint32_t spliced_count; /* The frames whose `trace` still holds. */
	bool has_changed;
	struct script_stack_frame {
		uint32_t frame, host, trace;
		uint32_t id; /* Of the script stack that ends in this frame. */
	} frames[WIRE_MAX_SCRIPT_FRAMES];
	uint64_t addresses[WIRE_MAX_FRAMES + 1];                    /* By depth, from 1. */
	uint32_t native_ids[WIRE_MAX_FRAMES + 1], identified_depth; /* The ids hold down to that depth. */
	uint32_t slots[WIRE_SCRIPT_SLOTS];
};

struct native_node {
	uint64_t address;
	uint32_t parent, depth;
};

/* What all lanes share. Empty when zeroed. */
struct script_frames {
	const char *module_name;
	uint64_t module_start, module_bytes;
	struct string_table names; /* Each is a function and a file, with a NUL between. */
	struct pair_map ids;       /* By name and line. */
	struct pair_map names_by_id, lines_by_id;

	/* For stack numbers, script stacks and native stacks have ids of their own, which are not in the file. */
	struct pair_map script_ids;             /* By frame and host, and parent. */
	struct pair_map native_ids;             /* By return address and parent. */
	ARRAY(struct native_node) native_nodes; /* By id, from FIRST_NATIVE_ID. */
	struct pair_map spliced_traces; /* Plus 1, by script id and native id. Empty it when a module is unloaded. */
};

void script_frames_deinit(struct script_frames *frames);

/* The file and line of a frame. False unless it is a script's and has a line. */
bool script_frames_locate(const struct script_frames *frames, uint32_t frame, const char **file, uint32_t *line);

/* These take the record of the same name, and fail if it is malformed. */
bool script_frames_take_runtime(struct script_frames *frames, uint64_t value, struct cursor payload);
bool script_stack_take_name(struct script_stack *stack, struct script_frames *frames, struct stack_table *table,
			    uint64_t value, struct cursor payload);
bool script_stack_take_frame(struct script_stack *stack, struct script_frames *frames, uint64_t value);
bool script_stack_take_depth(struct script_stack *stack, uint64_t value);

/* The trace of the stack in which `count` native frames, innermost first, follow the `kept` outer ones. `traces` is
 * the lane's, by native depth. */
uint32_t script_stack_splice(struct script_stack *stack, const struct script_frames *frames, struct stack_table *table,
			     uint32_t *traces, size_t kept, const uint64_t *fresh, size_t count);

/* 0 for a script stack that is empty or NULL. */
static inline uint32_t script_stack_id(const struct script_stack *stack)
{
	return stack && stack->count ? stack->frames[stack->count - 1].id : 0;
}

/* The id, never 0, of the lane's previous native stack, which has `depth` frames. */
uint32_t script_stack_native_id(struct script_stack *stack, struct script_frames *frames, size_t depth);

/* The trace of those native frames with the lane's script frames. The lane's previous stack does not change. */
uint32_t script_stack_splice_by_id(const struct script_stack *stack, struct script_frames *frames,
				   struct stack_table *table, uint32_t native_id);

/* Forgets the ids of all script stacks, and of the native stacks that are 0 in `new_ids` and no part of another. It
 * then stores the new ids there. The array has script_frames_native_id_limit() items. */
void script_frames_keep(struct script_frames *frames, uint32_t *new_ids);
size_t script_frames_native_id_limit(const struct script_frames *frames);

/* Gives a lane's stack its ids again after that. */
void script_stack_renew_ids(struct script_stack *stack, struct script_frames *frames);
