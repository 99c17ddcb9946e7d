/* Measures the processor time that a thread spends playing. Unlike the time of day, that means the same on a busy
 * machine and with more threads than cores. */
#pragma once

#include <time.h>

#include "analyze/replay/mailbox.h"

struct stopwatch {
	int64_t started_ns;
};

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Once, before any thread starts. */
void stopwatch_calibrate(void);

void stopwatch_start(struct stopwatch *watch);
int64_t stopwatch_stop(const struct stopwatch *watch);

/* Spins briefly, which is not counted. Returns whether the gate opened. */
bool stopwatch_spin(struct stopwatch *watch, _Atomic uint32_t *gate);
