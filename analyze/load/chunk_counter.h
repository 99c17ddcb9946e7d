/* Adds chunks to a tally. It reads only a chunk's index wherever that gives the same answers as its events, and goes
 * back for the events of the one chunk that turns out to hold the peak. */
#pragma once

#include "analyze/load/tally.h"
#include "common/format/chunk_reader.h"
#include "common/format/lines.h"

/* Ready when zeroed and given its two pointers. */
struct chunk_counter {
	struct tally *tally;
	struct chunk_reader *reader;
	struct zstd_lines lines;
	struct buffer index;
	uint64_t events_replayed_for_growth, events_replayed_for_drawing;
	/* The summarised chunk that holds the peak, if the balances' last peak is still this one. */
	struct {
		uint64_t clock, offset;
		size_t length;
		int64_t live_bytes_before;
	} peak;
};

void chunk_counter_deinit(struct chunk_counter *counter);

bool chunk_counter_count(struct chunk_counter *counter, const struct piece *chunk, struct error *err);

/* Makes the balances know each account's share of the peak. Accounts may move only after that. */
bool chunk_counter_settle_peak(struct chunk_counter *counter, struct error *err);
