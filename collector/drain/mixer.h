/* Copies the records of several lanes into one sequence, a mix, in the order of their tickets.
 *
 * A run is the records of a lane under one ticket. When threads allocate at once, runs are a few words long, and
 * choosing the next lane for each would cost more than its records do. So the mixer lists all runs up to some ticket
 * and sorts them, at a cost that does not depend on the number of lanes. It uses nothing of the ledger's, so it can
 * work on another thread. One thread at a time uses a mixer, which is ready when zeroed. */
#pragma once

#include "collector/drain/lane_reader.h"

struct mix {
	ARRAY(uint64_t) words; /* Records, and a ledger_lane_word() wherever the lane changes. */
	ARRAY(uint64_t) tails; /* For each lane of the queue, how far it is taken once this mix is. */
	size_t lane_changes;
};

struct mixer_run {
	uint32_t key;   /* Its ticket, less the mix's first. */
	uint16_t place; /* Of its lane in the queue. */
	uint16_t words;
	uint64_t position;
};

struct mixer {
	ARRAY(struct mixer_run) runs, spare_runs;
	uint64_t ticket_span; /* So many tickets should make a mix of a good size. */
	size_t run_words;     /* The mean length of recent runs, also of those that were taken without mixing. */
};

void mix_deinit(struct mix *mix);
void mixer_deinit(struct mixer *mixer);

bool mixer_pays(const struct mixer *mixer, const lane_queue *queue);
void mixer_note_run(struct mixer *mixer, size_t words);

/* Makes the next mix, and moves the lanes past it. Returns false if mixing no longer pays, or if the next run must be
 * taken in its lane: it is cut by the round's end, is malformed, or has a question to be answered there. */
bool mixer_mix(struct mixer *mixer, const lane_queue *queue, struct mix *mix);
