#include "collector/accounting/script_windows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/origin.h"
#include "common/format/file_format.h"

#define FOR_EACH_OPEN_WINDOW(window, windows) \
	for (struct script_window * (window) = (windows)->slots; \
	     (windows)->open_slots >> ((window) - (windows)->slots); (window)++) \
		if ((window)->number)

static void window_deinit(struct script_window *window)
{
	free(window->rows.items);
	pair_map_deinit(&window->row_ids);
	*window = (struct script_window){ 0 };
}

void script_windows_deinit(struct script_windows *windows)
{
	FOR_EACH_OPEN_WINDOW (window, windows)
		window_deinit(window);
	string_table_deinit(&windows->names);
	free(windows->places.items);
}

void script_windows_open(struct script_windows *windows, struct buffer *answer)
{
	uint8_t slot = __builtin_ctz(~windows->open_slots);
	if (slot >= WIRE_WINDOW_SLOTS || windows->opened == UINT32_MAX)
		return;
	windows->open_slots |= 1U << slot;
	windows->slots[slot].number = ++windows->opened;
	buffer_append(answer, &slot, sizeof slot);
}

/* A trace comes after its parent. */
static NOINLINE void add_places(struct script_windows *windows, uint32_t last_trace)
{
	ARRAY_EXTEND(&windows->places, 1);
	while (windows->places.count <= last_trace) {
		struct trace_definition trace = windows->stacks->traces.items[windows->places.count - 1];
		struct window_place place = windows->places.items[trace.parent];
		const char *file;
		uint32_t line;
		if (script_frames_locate(windows->scripts, trace.frame, &file, &line)) {
			AUTO_FREE char *name = must_format("%s:%" PRIu32, file, line);
			place.line = string_table_intern(&windows->names, name, strlen(name));
			if (origin_of_script(file) != ORIGIN_FOREIGN)
				place.own_line = place.line;
		}
		*ARRAY_APPEND(&windows->places) = place;
	}
}

/* The row of a trace, ready to be changed. Saving its part in the peak only now keeps a new peak from costing more than
 * one addition. */
static struct window_row *row_to_change(struct script_windows *windows, struct script_window *window, uint32_t trace)
{
	if (trace >= windows->places.count)
		add_places(windows, trace);
	struct window_place place = windows->places.items[trace];
	uint32_t id = pair_map_get(&window->row_ids, place.line, place.own_line);
	if (!id) {
		*ARRAY_APPEND(&window->rows) = (struct window_row){ .place = place };
		pair_map_set(&window->row_ids, place.line, place.own_line, id = window->rows.count);
	}
	struct window_row *row = &window->rows.items[id - 1];
	if (row->peak_number != window->peak_number) {
		row->at_peak = row->live;
		row->peak_number = window->peak_number;
	}
	return row;
}

void script_windows_note_allocation(struct script_windows *windows, uint32_t trace, struct info_estimate estimate)
{
	FOR_EACH_OPEN_WINDOW (window, windows) {
		struct window_row *row = row_to_change(windows, window, trace);
		row->live.bytes += estimate.bytes;
		row->live.weight += estimate.weight;
		window->change_bytes += (int64_t)estimate.bytes;
		if (window->change_bytes > window->rise_bytes) {
			window->rise_bytes = window->change_bytes;
			window->peak_number++;
		}
	}
}

void script_windows_note_free(struct script_windows *windows, uint32_t trace, struct info_estimate estimate,
			      uint32_t opened_before)
{
	FOR_EACH_OPEN_WINDOW (window, windows) {
		window->change_bytes -= (int64_t)estimate.bytes;
		if (opened_before < window->number)
			continue;
		struct window_row *row = row_to_change(windows, window, trace);
		row->live.bytes -= estimate.bytes;
		row->live.weight -= estimate.weight;
	}
}

static void append_name(struct buffer *answer, const struct script_windows *windows, uint32_t id)
{
	const char *name = string_table_text(&windows->names, id);
	append_line_text(answer, name, strlen(name));
}

void script_windows_close(struct script_windows *windows, uint64_t slot, struct buffer *answer)
{
	if (slot >= WIRE_WINDOW_SLOTS || !windows->slots[slot].number)
		return;
	struct script_window *window = &windows->slots[slot];
	buffer_printf(answer, "%" PRId64 "\n", window->rise_bytes);
	for (size_t i = 0; i < window->rows.count; i++) {
		const struct window_row *row = &window->rows.items[i];
		struct window_cost at_peak = row->peak_number == window->peak_number ? row->at_peak : row->live;
		if (!row->live.weight && !at_peak.weight)
			continue;
		buffer_printf(answer, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " ", row->live.bytes,
			      row->live.weight / FILE_WEIGHT_UNIT, at_peak.bytes, at_peak.weight / FILE_WEIGHT_UNIT);
		append_name(answer, windows, row->place.line);
		append_name(answer, windows, row->place.own_line);
	}
	window_deinit(window);
	windows->open_slots &= ~(1U << slot);
}
