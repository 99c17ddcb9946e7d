#include "collector/accounting/script_stacks.h"

#include <string.h>

#include "common/format/file_format.h"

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
	uint32_t id = stack_table_add_named_frame(table, frames->module_name,
						  (struct source_frame){ function, *file ? file : NULL, line });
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
	stack->frames[stack->count++] = (struct script_stack_frame){ stack->slots[slot], host, 0 };
	return true;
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
		for (size_t host = MIN(frame->host, native_count); depth < host;) {
			uint64_t address = stack->addresses[++depth];
			bool is_noise = done && address - frames->module_start < frames->module_bytes;
			if (!is_noise && depth != host)
				trace = stack_table_extend(table, trace, address);
		}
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
