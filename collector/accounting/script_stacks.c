#include "collector/accounting/script_stacks.h"

#include <stdlib.h>
#include <string.h>

#include "common/format/file_format.h"

enum { EMPTY_NATIVE_ID = 1, FIRST_NATIVE_ID };

void script_frames_deinit(struct script_frames *frames)
{
	string_table_deinit(&frames->names);
	pair_map_deinit(&frames->ids);
	pair_map_deinit(&frames->names_by_id);
	pair_map_deinit(&frames->lines_by_id);
	pair_map_deinit(&frames->script_ids);
	pair_map_deinit(&frames->native_ids);
	pair_map_deinit(&frames->spliced_traces);
	free(frames->native_nodes.items);
}

bool script_frames_locate(const struct script_frames *frames, uint32_t frame, const char **file, uint32_t *line)
{
	*line = pair_map_get(&frames->lines_by_id, frame, 0);
	if (!*line)
		return false;
	const char *function = string_table_text(&frames->names, pair_map_get(&frames->names_by_id, frame, 0));
	*file = function + strlen(function) + 1;
	return true;
}

bool script_frames_take_runtime(struct script_frames *frames, uint64_t value, struct cursor payload)
{
	uint64_t range[2];
	if (value > WIRE_PYTHON || !cursor_copy(&payload, sizeof range, range) || range[0] >= range[1])
		return false;
	frames->module_name = value == WIRE_RUBY ? FILE_MODULE_RUBY : FILE_MODULE_PYTHON;
	frames->module_start = range[0];
	frames->module_bytes = range[1] - range[0];
	return true;
}

static uint32_t define_frame(struct script_frames *frames, struct stack_table *table, uint32_t name, uint32_t line)
{
	const char *function = string_table_text(&frames->names, name), *file = function + strlen(function) + 1;
	uint32_t id = stack_table_add_named_frame(
		table, frames->module_name,
		(struct source_frame){ function, *file ? file : NULL, line, AUTHOR_UNKNOWN });
	pair_map_set(&frames->ids, name, line, id);
	if (line) {
		pair_map_set(&frames->names_by_id, id, 0, name);
		pair_map_set(&frames->lines_by_id, id, 0, line);
	}
	return id;
}

bool script_stack_take_name(struct script_stack *stack, struct script_frames *frames, struct stack_table *table,
			    uint64_t value, struct cursor payload)
{
	char text[WIRE_MAX_TEXT_BYTES + 2];
	size_t bytes = cursor_left(&payload), slot = (uint16_t)value;
	if (!frames->module_name || slot >= WIRE_SCRIPT_SLOTS || bytes > WIRE_MAX_TEXT_BYTES)
		return false;
	cursor_copy(&payload, bytes, text);
	text[bytes] = text[bytes + 1] = '\0';
	size_t length = strlen(text) + 1;
	length += strlen(text + length);
	uint32_t name = string_table_intern(&frames->names, text, length), line = value >> 16;
	stack->slots[slot] = pair_map_get(&frames->ids, name, line) ?: define_frame(frames, table, name, line);
	return true;
}

bool script_stack_take_depth(struct script_stack *stack, uint64_t value)
{
	if (value > stack->count)
		return false;
	stack->count = value;
	stack->spliced_count = MIN(stack->spliced_count, stack->count);
	stack->has_changed = true;
	return true;
}

static uint32_t identify(struct script_frames *frames, uint32_t parent, uint32_t frame, uint64_t host)
{
	uint64_t key = host << 48 | frame;
	uint32_t id = pair_map_get(&frames->script_ids, key, parent);
	if (!id)
		pair_map_set(&frames->script_ids, key, parent, id = frames->script_ids.count + 1);
	return id;
}

bool script_stack_take_frame(struct script_stack *stack, struct script_frames *frames, uint64_t value)
{
	size_t depth = wire_script_frame_depth(value), host = wire_script_frame_host(value);
	size_t slot = wire_script_frame_slot(value);
	if (depth >= WIRE_MAX_SCRIPT_FRAMES || slot >= WIRE_SCRIPT_SLOTS || !stack->slots[slot] ||
	    host > WIRE_MAX_FRAMES || !script_stack_take_depth(stack, depth) ||
	    (depth && host < stack->frames[depth - 1].host))
		return false;
	uint32_t id = identify(frames, script_stack_id(stack), stack->slots[slot], host);
	stack->frames[stack->count++] = (struct script_stack_frame){ stack->slots[slot], host, .id = id };
	return true;
}

/* Adds the native frames that lie between two depths. Inside the outermost script frame, the interpreter's are left
 * out. */
static uint32_t extend_to_host(const struct script_frames *frames, struct stack_table *table, uint32_t trace,
			       const uint64_t *addresses, size_t depth, size_t host, bool is_inside)
{
	while (++depth < host)
		if (!is_inside || addresses[depth] - frames->module_start >= frames->module_bytes)
			trace = stack_table_extend(table, trace, addresses[depth]);
	return trace;
}

/* Brings the script's frames up to date. Returns the native depth reached, whose trace it has stored. */
static size_t splice_frames(struct script_stack *stack, const struct script_frames *frames, struct stack_table *table,
			    uint32_t *traces, size_t kept, size_t native_count)
{
	/* The loop's own frame is folded away, so it may have moved on. */
	size_t done = stack->spliced_count;
	while (done && stack->frames[done - 1].host > MIN(kept + 1, native_count))
		done--;
	size_t depth = done ? stack->frames[done - 1].host : 0;
	uint32_t trace = done ? stack->frames[done - 1].trace : 0;
	for (; done < stack->count; done++) {
		struct script_stack_frame *frame = &stack->frames[done];
		size_t host = MIN(frame->host, native_count);
		trace = extend_to_host(frames, table, trace, stack->addresses, depth, host, done > 0);
		depth = MAX(depth, host);
		frame->trace = trace = stack_table_extend_by_frame(table, trace, frame->frame);
	}
	stack->spliced_count = done;
	stack->has_changed = false;
	traces[depth] = trace;
	return depth;
}

uint32_t script_stack_splice(struct script_stack *stack, const struct script_frames *frames, struct stack_table *table,
			     uint32_t *traces, size_t kept, const uint64_t *fresh, size_t count)
{
	size_t native_count = kept + count, depth = kept;
	stack->identified_depth = MIN(stack->identified_depth, kept);
	for (size_t i = 0; i < count; i++)
		stack->addresses[native_count - i] = __atomic_load_n(&fresh[i], __ATOMIC_RELAXED);
	if (stack->has_changed || (stack->count && stack->frames[stack->count - 1].host > kept))
		depth = splice_frames(stack, frames, table, traces, kept, native_count);
	uint32_t trace = traces[depth];
	while (depth < native_count) {
		depth++;
		traces[depth] = trace = stack_table_extend(table, trace, stack->addresses[depth]);
	}
	return trace;
}

uint32_t script_stack_native_id(struct script_stack *stack, struct script_frames *frames, size_t depth)
{
	stack->native_ids[0] = EMPTY_NATIVE_ID;
	while (stack->identified_depth < depth) {
		uint32_t parent = stack->native_ids[stack->identified_depth++];
		uint64_t address = stack->addresses[stack->identified_depth];
		uint32_t id = pair_map_get(&frames->native_ids, address, parent);
		if (!id) {
			pair_map_set(&frames->native_ids, address, parent,
				     id = FIRST_NATIVE_ID + frames->native_nodes.count);
			*ARRAY_APPEND(&frames->native_nodes) =
				(struct native_node){ address, parent, stack->identified_depth };
		}
		stack->native_ids[stack->identified_depth] = id;
	}
	return stack->native_ids[depth];
}

static NOINLINE uint32_t splice_whole(const struct script_stack *stack, const struct script_frames *frames,
				      struct stack_table *table, uint32_t native_id)
{
	uint64_t addresses[WIRE_MAX_FRAMES + 1];
	size_t native_count = 0, depth = 0;
	while (native_id >= FIRST_NATIVE_ID) {
		const struct native_node *node = &frames->native_nodes.items[native_id - FIRST_NATIVE_ID];
		addresses[node->depth] = node->address;
		native_count = MAX(native_count, node->depth);
		native_id = node->parent;
	}
	uint32_t trace = 0;
	for (size_t i = 0; i < stack->count; i++) {
		size_t host = MIN(stack->frames[i].host, native_count);
		trace = extend_to_host(frames, table, trace, addresses, depth, host, i > 0);
		trace = stack_table_extend_by_frame(table, trace, stack->frames[i].frame);
		depth = host;
	}
	return extend_to_host(frames, table, trace, addresses, depth, native_count + 1, false);
}

uint32_t script_stack_splice_by_id(const struct script_stack *stack, struct script_frames *frames,
				   struct stack_table *table, uint32_t native_id)
{
	uint64_t key = (uint64_t)script_stack_id(stack) << 24;
	uint32_t known = pair_map_get(&frames->spliced_traces, key, native_id);
	if (!known)
		pair_map_set(&frames->spliced_traces, key, native_id,
			     known = splice_whole(stack, frames, table, native_id) + 1);
	return known - 1;
}

size_t script_frames_native_id_limit(const struct script_frames *frames)
{
	return FIRST_NATIVE_ID + frames->native_nodes.count;
}

void script_frames_keep(struct script_frames *frames, uint32_t *new_ids)
{
	pair_map_deinit(&frames->script_ids);
	pair_map_deinit(&frames->native_ids);
	pair_map_deinit(&frames->spliced_traces);
	struct native_node *nodes = frames->native_nodes.items;
	size_t kept = 0;
	for (size_t i = frames->native_nodes.count; i-- > 0;)
		new_ids[nodes[i].parent] |= new_ids[FIRST_NATIVE_ID + i];
	for (uint32_t id = 0; id < FIRST_NATIVE_ID; id++)
		new_ids[id] = id;
	for (size_t i = 0; i < frames->native_nodes.count; i++) {
		if (!new_ids[FIRST_NATIVE_ID + i])
			continue;
		struct native_node node = { nodes[i].address, new_ids[nodes[i].parent], nodes[i].depth };
		pair_map_set(&frames->native_ids, node.address, node.parent,
			     new_ids[FIRST_NATIVE_ID + i] = FIRST_NATIVE_ID + kept);
		nodes[kept++] = node;
	}
	frames->native_nodes.count = kept;
}

void script_stack_renew_ids(struct script_stack *stack, struct script_frames *frames)
{
	stack->identified_depth = 0;
	for (uint32_t i = 0, id = 0; i < stack->count; i++)
		stack->frames[i].id = id = identify(frames, id, stack->frames[i].frame, stack->frames[i].host);
}
