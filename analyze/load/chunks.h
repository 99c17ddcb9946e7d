/* Counts chunks from their index where that gives the same answers as their events, and from their events elsewhere. */
#pragma once

#include "analyze/load/tally.h"
#include "analyze/recording/frames.h"
#include "analyze/recording/lines.h"

/* Ready when zeroed and given its two pointers. */
struct chunk_reader {
	struct tally *tally;
	struct frame_reader *frames;
	struct frame_lines lines;
	struct buffer index;
	uint64_t events_replayed_for_growth;
	/* The summarised chunk that holds the peak, if the ledger's last peak is still this one. */
	struct {
		uint64_t clock, offset;
		size_t length;
		int64_t live_bytes_before;
	} peak;
	/* The last answer that took replaying that chunk, so that following a recording reads it only once. */
	uint64_t replayed_peak_clock;
	struct buffer replayed_live_at_peak;
};

void chunk_reader_deinit(struct chunk_reader *reader);

bool chunk_reader_count(struct chunk_reader *reader, const struct piece *chunk, struct error *err);

/* The live blocks of each account at the peak. */
bool chunk_reader_find_peak(struct chunk_reader *reader, int64_t *live_at_peak, struct error *err);
