/* Cuts one process's events into slices while they are read. See analyze/profile/slices.h.
 *
 * Each account's share of a slice's peak is found as in balances.h: a clock ticks at each new high, and an account
 * saves its figure when it first changes after one. */
#pragma once

#include "analyze/profile/slices.h"
#include "common/base/pair_map.h"

struct open_account {
	uint64_t stamp; /* The clock when it last changed. */
	bool is_changed;
	int64_t live_bytes, live_blocks, mapped_bytes; /* When the open slice began. */
	int64_t of[SLICE_FIGURES];
};

/* Empty when zeroed. Until slice_tally_begin(), it only follows what is live. */
struct slice_tally {
	struct slices slices;
	ARRAY(struct open_account) accounts;
	ARRAY(uint32_t) account_of_info;
	ARRAY(uint32_t) changed; /* The accounts that the open slice has touched. */
	struct pair_map account_ids;
	uint64_t clock, open_until_ms;
	int64_t live_bytes;
	struct slice_peak peak;
	bool peak_awaits_time;
	size_t change_count;
};

void slice_tally_deinit(struct slice_tally *tally);

/* Finds or adds an account. */
uint32_t slice_tally_account(struct slice_tally *tally, uint32_t row, const char *thread, uint8_t entry);

/* Starts the first slice. What was posted before is live at its start if that `is_late`, and otherwise a part of it. */
void slice_tally_begin(struct slice_tally *tally, uint64_t ms, bool is_late);

/* Takes away all blocks and mappings. */
void slice_tally_empty(struct slice_tally *tally);

/* The figures of the account, in which the caller counts one change. */
int64_t *slice_tally_post(struct slice_tally *tally, uint32_t account, int64_t bytes);

/* To be called after a change that may have made a new peak. */
void slice_tally_watch_peak(struct slice_tally *tally);

/* Whether a stretch of events with this end and this highest total can be posted as sums, in any order. */
bool slice_tally_can_skip(const struct slice_tally *tally, uint64_t end_ms, int64_t high_bytes);

/* A timestamp. */
void slice_tally_time(struct slice_tally *tally, uint64_t ms);

/* Ends the last slice, and hands them all over. */
struct slices slice_tally_finish(struct slice_tally *tally, uint64_t ms);
