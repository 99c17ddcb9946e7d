/* The windows that a script opens through heaptrack.py: what it kept in one, how far the heap rose, and by which lines.
 * Empty when zeroed, but for the two tables, which are borrowed from the ledger. */
#pragma once

#include "collector/accounting/info_table.h"
#include "collector/accounting/script_stacks.h"

/* What the blocks that were allocated within a window add up to. The weight is in FILE_WEIGHT_UNITs. */
struct window_cost {
	uint64_t bytes, weight;
};

/* The innermost script line of a stack, and the innermost of the user's own, as ids in `names`. */
struct window_place {
	uint32_t line, own_line;
};

struct window_row {
	struct window_place place;
	struct window_cost live;
	/* What `live` was at the peak that has this number. After a later peak, `live` itself is that. */
	struct window_cost at_peak;
	uint64_t peak_number;
};

struct script_window {
	uint32_t number; /* Windows count from 1. It is 0 in a free slot. */
	int64_t change_bytes, rise_bytes;
	uint64_t peak_number;
	ARRAY(struct window_row) rows;
	struct pair_map row_ids;
};

struct script_windows {
	const struct stack_table *stacks;
	const struct script_frames *scripts;
	uint32_t opened;     /* How many have ever been. A block keeps the value from its allocation. */
	uint32_t open_slots; /* A bit for each. */
	struct script_window slots[WIRE_WINDOW_SLOTS];
	struct string_table names;
	ARRAY(struct window_place) places; /* By trace, as far as they have been needed. */
};

void script_windows_deinit(struct script_windows *windows);

/* Answers with the slot as one byte, or with nothing if all are in use. */
void script_windows_open(struct script_windows *windows, struct buffer *answer);

/* Answers with a line that has the rise, and two for each row: "KEPT_BYTES KEPT_BLOCKS PEAK_BYTES PEAK_BLOCKS LINE",
 * and the own line. For a slot that is not open, with nothing. */
void script_windows_close(struct script_windows *windows, uint64_t slot, struct buffer *answer);

/* These are needed only while some slot is open. */
void script_windows_note_allocation(struct script_windows *windows, uint32_t trace, struct info_estimate estimate);
void script_windows_note_free(struct script_windows *windows, uint32_t trace, struct info_estimate estimate,
			      uint32_t opened_before);

/* Call when traces get other ids. */
static inline void script_windows_forget_traces(struct script_windows *windows)
{
	windows->places.count = 0;
}
