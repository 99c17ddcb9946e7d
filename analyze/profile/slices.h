/* One process's costs for each slice of time, from which a reader can add up any window without the recording.
 *
 * Slices are cut at the multiples of a step, by the rule of --from and --to: after the first timestamp that is not
 * earlier. Steps are ten milliseconds times a power of two, so the slices of any two processes can be made to fit. */
#pragma once

#include "analyze/profile/costs.h"
#include "common/base/buffer.h"
#include "common/base/cursor.h"
#include "common/base/memory.h"

enum { SLICE_LIMIT = 512, FEWEST_SLICES = 16, FIRST_SLICE_STEP_MS = 10 };

/* All are changes within the slice. Blocks and calls count in FILE_WEIGHT_UNITs, since samples have weights. */
enum slice_figure {
	SLICE_BYTES,
	SLICE_BLOCKS,
	SLICE_ALLOCATIONS,
	SLICE_TEMPORARY,
	SLICE_ALLOCATED,
	SLICE_MAPPED,
	SLICE_TO_PEAK, /* In bytes, up to the moment when the heap was highest. */
	SLICE_FIGURES
};

struct slice_change {
	uint32_t account;
	int64_t of[SLICE_FIGURES];
};

struct slice_peak {
	uint64_t ms;
	int64_t bytes;
};

struct slice {
	struct slice_peak peak;
	int64_t end_bytes;
	struct buffer changes; /* Packed, since there may be many millions. */
	size_t change_count;
};

/* What one row allocated on the threads of one name, through one function of the allocator. */
struct slice_account {
	uint32_t row;
	uint8_t entry; /* An allocator_entry. */
	bool suppressed;
	const char *thread; /* Interned in the profile; or other_threads, or NULL. */
	int64_t live_at_start;
	int64_t run_peak_bytes; /* Shares of the peak of a run in several files have accounts of their own. */
};

/* What the search for lost blocks adds to an account. An account may have several. */
struct searched_account {
	uint32_t account;
	struct costs costs;
};

/* Empty when zeroed. */
struct slices {
	uint64_t step_ms;
	uint64_t first; /* The first slice starts this many steps into the run. */
	int64_t start_bytes;
	bool has_ceased; /* The process ended in the last slice, and its blocks with it. */
	ARRAY(struct slice) list;
	ARRAY(struct slice_account) accounts;
	ARRAY(struct searched_account) searched;
};

void slices_deinit(struct slices *slices);

/* Leaves out a change that is all zeros. */
void slice_append(struct slice *slice, const struct slice_change *change);

/* Start with cursor_over() on a slice's `changes`. */
bool slice_take_change(struct cursor *changes, struct slice_change *change);

/* Makes one slice of several that follow one another. Empty when zeroed. */
struct slice_sum {
	struct slice_peak peak;
	int64_t end_bytes;
	bool has_peak;
	ARRAY(struct slice_change) changes;
	ARRAY(uint32_t) places; /* By account: where it is in `changes`, plus 1. */
};

void slice_sum_deinit(struct slice_sum *sum);

/* `accounts`, unless it is NULL, renumbers the slice's; those that it makes UINT32_MAX are left out. */
void slice_sum_add(struct slice_sum *sum, const struct slice *slice, const uint32_t *accounts);

/* Empties the sum, for the next use. */
void slice_sum_clear(struct slice_sum *sum);

/* Joins neighbours in pairs. */
void slices_double_step(struct slices *slices);
