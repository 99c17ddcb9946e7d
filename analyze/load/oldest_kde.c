#include "analyze/load/oldest_kde.h"

#include "common/format/event_record.h"
#include "common/format/lines.h"
#include "common/format/record_writer.h"

#define FREED UINT32_MAX

void oldest_kde_deinit(struct oldest_kde *state)
{
	pair_map_deinit(&state->infos);
	pair_map_deinit(&state->blocks);
	buffer_deinit(&state->text);
}

bool oldest_kde_recognise(struct cursor start)
{
	const char *command = record_tag_spelling(TAG_COMMAND);
	return cursor_left(&start) > 1 && start.pos[0] == (uint8_t)*command && start.pos[1] == ' ';
}

static void add_event(struct oldest_kde *state, enum event_type type, uint32_t info)
{
	char event[EVENT_MOST_BYTES];
	buffer_append(&state->text, event, event_write(event, type, event_id_make(info - 1)) - event);
}

/* Fails for any line but a well-formed event. */
static bool rewrite_event(struct oldest_kde *state, struct cursor line)
{
	uint64_t size, trace, address;
	if (!cursor_left(&line) || !is_event(line.pos))
		return false;
	if (*line.pos++ == EVENT_FREE) {
		if (!cursor_field(&line, &address))
			return false;
		uint32_t info = pair_map_get(&state->blocks, address, 0);
		if (info && info != FREED) {
			add_event(state, EVENT_TYPE_FREE, info);
			pair_map_set(&state->blocks, address, 0, FREED);
		}
		return true;
	}
	if (!cursor_field(&line, &size) || !cursor_field(&line, &trace) || !cursor_field(&line, &address) ||
	    trace > UINT32_MAX)
		return false;
	uint32_t info = pair_map_get(&state->infos, size, trace);
	if (!info) {
		pair_map_set(&state->infos, size, trace, info = state->infos.count + 1);
		record_write(&state->text, TAG_ALLOCATION_INFO, NUMBERS(size, trace));
	}
	add_event(state, EVENT_TYPE_ALLOCATION, info);
	pair_map_set(&state->blocks, address, 0, info);
	return true;
}

struct cursor oldest_kde_rewrite(struct oldest_kde *state, struct cursor lines)
{
	bool is_start = !state->text.bytes;
	state->text.length = 0;
	if (is_start)
		record_write(&state->text, TAG_VERSION, NUMBERS(0, 1));
	while (cursor_left(&lines)) {
		struct cursor line = take_line(&lines);
		if (rewrite_event(state, line))
			continue;
		/* A broken event must not pass for one of version 1. */
		if (cursor_left(&line) && is_event(line.pos))
			buffer_append(&state->text, "?", 1);
		buffer_append(&state->text, line.pos, cursor_left(&line));
		buffer_append(&state->text, "\n", 1);
	}
	return cursor_over(state->text.bytes, state->text.length);
}
