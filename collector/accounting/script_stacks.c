#include "collector/accounting/script_stacks.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/hash.h"
#include "common/format/file_format.h"

void script_stack_destroy(struct script_stack *stack)
{
	if (stack)
		free(stack->nodes.items);
	free(stack);
}

void script_frames_deinit(struct script_frames *frames)
{
	string_table_deinit(&frames->names);
	pair_map_deinit(&frames->ids);
	pair_map_deinit(&frames->names_by_id);
	pair_map_deinit(&frames->lines_by_id);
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

bool script_stack_take_frame(struct script_stack *stack, uint64_t value)
{
	size_t depth = wire_script_frame_depth(value), host = wire_script_frame_host(value);
	size_t slot = wire_script_frame_slot(value);
	if (depth >= WIRE_MAX_SCRIPT_FRAMES || slot >= WIRE_SCRIPT_SLOTS || !stack->slots[slot] ||
	    host > WIRE_MAX_FRAMES || !script_stack_take_depth(stack, depth) ||
	    (depth && host < stack->frames[depth - 1].host))
		return false;
	stack->frames[stack->count++] = (struct script_stack_frame){ .frame = stack->slots[slot], .host = host };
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

/* Whether a frame's trace is right for a native stack, which must be known from the frame's host on. The loop's own
 * frame is folded away, so it may have moved on. */
static bool trace_holds(const struct script_stack_frame *frame, const struct native_frames *native, size_t native_count)
{
	return frame->host <= native_count && frame->callers_hash == native->callers_hashes[frame->host];
}

struct spliced {
	uint32_t trace;
	size_t native_depth;
};

/* Gives traces to the script's frames from `spliced_count` on. */
static struct spliced splice_frames(struct script_stack *stack, const struct script_frames *frames,
				    struct stack_table *table, const struct native_frames *native, size_t native_count)
{
	size_t done = stack->spliced_count, depth = done ? stack->frames[done - 1].host : 0;
	uint32_t trace = done ? stack->frames[done - 1].trace : 0;
	for (; done < stack->count; done++) {
		struct script_stack_frame *frame = &stack->frames[done];
		size_t host = MIN(frame->host, native_count);
		trace = extend_to_host(frames, table, trace, native->addresses, depth, host, done > 0);
		depth = host;
		frame->trace = trace = stack_table_extend_by_frame(table, trace, frame->frame);
		frame->callers_hash = native->callers_hashes[host];
	}
	stack->spliced_count = done;
	return (struct spliced){ trace, depth };
}

uint32_t script_stack_splice(struct script_stack *stack, const struct script_frames *frames, struct stack_table *table,
			     uint32_t *traces, size_t kept, const uint64_t *fresh, size_t count)
{
	struct native_frames *native = &stack->previous;
	size_t native_count = kept + count, depth = kept;
	stack->stored_depth = MIN(stack->stored_depth, kept);
	/* A stack comes whole after a module was unloaded, when its addresses may have new meanings. */
	if (!kept) {
		stack->spliced_count = 0;
		native->callers_hashes[1] = 1;
	}
	for (size_t at = kept + 1; at <= native_count; at++) {
		native->addresses[at] = __atomic_load_n(&fresh[native_count - at], __ATOMIC_RELAXED);
		native->callers_hashes[at + 1] = hash_number(native->callers_hashes[at], native->addresses[at]);
	}
	if (stack->has_changed || (stack->count && stack->frames[stack->count - 1].host > kept)) {
		while (stack->spliced_count &&
		       !trace_holds(&stack->frames[stack->spliced_count - 1], native, native_count))
			stack->spliced_count--;
		struct spliced spliced = splice_frames(stack, frames, table, native, native_count);
		traces[depth = spliced.native_depth] = spliced.trace;
		stack->has_changed = false;
	}
	uint32_t trace = traces[depth];
	while (depth < native_count) {
		depth++;
		traces[depth] = trace = stack_table_extend(table, trace, native->addresses[depth]);
	}
	return trace;
}

uint32_t script_stack_store_native(struct script_stack *stack, size_t depth)
{
	const struct native_frames *native = &stack->previous;
	ARRAY_EXTEND(&stack->nodes, 1);
	while (stack->stored_depth < depth) {
		uint32_t parent = stack->previous_nodes[stack->stored_depth], at = ++stack->stored_depth;
		stack->previous_nodes[at] = stack->nodes.count;
		*ARRAY_APPEND(&stack->nodes) =
			(struct native_node){ native->addresses[at], native->callers_hashes[at], parent, at };
	}
	return stack->previous_nodes[depth];
}

void script_stack_forget_natives(struct script_stack *stack)
{
	stack->nodes.count = stack->stored_depth = 0;
}

uint32_t script_stack_splice_stored(struct script_stack *stack, const struct script_frames *frames,
				    struct stack_table *table, uint32_t node)
{
	/* Nodes are read from the inside out, only as far as the innermost script frame whose trace holds. */
	struct native_frames *native = &stack->unpacked;
	const struct native_node *nodes = stack->nodes.items;
	size_t native_count = nodes[node].depth, depth = native_count;
	for (;; stack->spliced_count--) {
		const struct script_stack_frame *frame =
			stack->spliced_count ? &stack->frames[stack->spliced_count - 1] : NULL;
		for (size_t host = frame ? MAX(frame->host, 1) : 1; depth >= host; depth--, node = nodes[node].parent) {
			native->addresses[depth] = nodes[node].address;
			native->callers_hashes[depth] = nodes[node].callers_hash;
		}
		if (!frame || trace_holds(frame, native, native_count))
			break;
	}
	struct spliced spliced = splice_frames(stack, frames, table, native, native_count);
	return extend_to_host(frames, table, spliced.trace, native->addresses, spliced.native_depth, native_count + 1,
			      false);
}
