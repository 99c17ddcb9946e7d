/* Adds up the processes of a run on its clock, and finds the moment at which they held the most together.
 *
 * A process's totals are known at its timestamps, and of the time between two of them only the highest is known. So
 * in between a process counts with the lower of the two totals: a rise counts late, and a fall early. That way memory
 * that one process frees and another then takes is not counted twice. One process at a time may count with its highest
 * instead, beside the least that the others had during that stretch. */
#pragma once

#include "analyze/profile/step_log.h"
#include "analyze/profile/timeline.h"

/* A process's share of a peak: its first step from `ms` on whose live total, or highest, is `bytes`. */
struct pin {
	uint64_t ms;
	int64_t bytes;
	bool is_high;
};

struct sweep_result {
	struct timeline timeline; /* The caller owns it. */
	struct timeline_point at_peak_resident;
	uint64_t peak_ms;
	int64_t peak_bytes;
	int64_t most_bytes; /* What the heap's peak would be if all highs that may have coincided did. */
};

/* Steps are kept only until every process is known past them. */
struct run_sweep;

/* It lets steps of `batch_bytes` gather before it goes through them. */
struct run_sweep *run_sweep_create(size_t process_count, size_t batch_bytes);
void run_sweep_destroy(struct run_sweep *sweep);

/* A process's steps come in order of time. It keeps the totals of its last one, unless it is emptied. */
void run_sweep_add(struct run_sweep *sweep, size_t process, const struct step *step);

/* Says that the process has no more steps, or none for a while. With `empties`, it holds nothing from its last one on.
 */
void run_sweep_pause(struct run_sweep *sweep, size_t process, bool empties);

/* Takes back all its steps. The sweep must not have been advanced since the first. */
void run_sweep_forget(struct run_sweep *sweep, size_t process);

/* Promises that no later step is earlier than this. */
void run_sweep_advance(struct run_sweep *sweep, uint64_t ms);

/* Every process must have been paused. Steps after the end are ignored. */
struct sweep_result run_sweep_finish(struct run_sweep *sweep, uint64_t end_ms);

/* After that. The pins' bytes add up to the peak. */
struct pin run_sweep_pin(const struct run_sweep *sweep, size_t process, enum gauge gauge);
