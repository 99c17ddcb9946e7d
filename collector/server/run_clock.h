/* The one clock of a run, in milliseconds since the collector began. It never goes back, whatever is done to the
 * system's clock. Any thread may read it. */
#pragma once

#include <stdint.h>

/* Names a file whose first 8 bytes are a number of milliseconds. Whoever raises that number moves the run's clock and
 * its time of day ahead by as much, so a year can be tried in seconds. */
#define CLOCK_FILE_VARIABLE "HEAPTRACK_CLOCK_FILE"

struct run_clock {
	uint64_t start_monotonic_ms, start_unix_ms;
	const _Atomic uint64_t *skipped_ms;
};

void run_clock_init(struct run_clock *clock);

uint64_t run_clock_ms(const struct run_clock *clock);

/* These convert a reading of the clock, by the other clocks as they stand now. */
uint64_t run_clock_unix_ms(const struct run_clock *clock, uint64_t ms);
uint64_t run_clock_monotonic_ms(const struct run_clock *clock, uint64_t ms);
