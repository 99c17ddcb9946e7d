#include "analyze/replay/player/stopwatch.h"

#include "analyze/replay/player/gate.h"
#include "common/base/macros.h"

enum { CALIBRATION_ROUNDS = 8, CALIBRATION_READINGS = 32, SPIN_NS = 4000 };

/* What a start and a stop measure with nothing between them. */
static int64_t own_ns;

void stopwatch_calibrate(void)
{
	int64_t least_ns = INT64_MAX;
	for (int round = 0; round < CALIBRATION_ROUNDS; round++) {
		int64_t sum_ns = 0;
		for (int i = 0; i < CALIBRATION_READINGS; i++) {
			struct stopwatch watch;
			stopwatch_start(&watch);
			sum_ns += stopwatch_stop(&watch);
		}
		least_ns = MIN(least_ns, sum_ns / CALIBRATION_READINGS);
	}
	own_ns = least_ns;
}

void stopwatch_start(struct stopwatch *watch)
{
	watch->started_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

int64_t stopwatch_stop(const struct stopwatch *watch)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - watch->started_ns - own_ns;
}

bool stopwatch_spin(struct stopwatch *watch, _Atomic uint32_t *gate)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC), spun_ns = 0;
	while (!gate_is_open(gate) && spun_ns < SPIN_NS)
		spun_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	/* Anything beyond the limit was spent off the processor. */
	watch->started_ns += MIN(spun_ns, SPIN_NS);
	return gate_is_open(gate);
}
