#include "analyze/replay/player/stopwatch.h"

#include "analyze/replay/player/gate.h"

enum { CALIBRATION_ROUNDS = 8, CALIBRATION_READINGS = 32, SPIN_NS = 4000, LONG_LAP_NS = 30000 };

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
	watch->started_cpu_ns = watch->checked_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	watch->lap_ns = watch->checked_ns = clock_ns(CLOCK_MONOTONIC);
}

int64_t stopwatch_stop(const struct stopwatch *watch)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - watch->started_cpu_ns - own_ns;
}

/* Reading the thread's clock is a system call, so it is kept for laps long enough to hold a spell off the processor. */
int64_t stopwatch_lap(struct stopwatch *watch)
{
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC), lap_ns = now_ns - watch->lap_ns;
	watch->lap_ns = now_ns;
	if (LIKELY(lap_ns < LONG_LAP_NS))
		return lap_ns;
	int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int64_t away_ns = (now_ns - watch->checked_ns) - (cpu_ns - watch->checked_cpu_ns);
	watch->checked_cpu_ns = cpu_ns;
	watch->lap_ns = watch->checked_ns = clock_ns(CLOCK_MONOTONIC);
	return lap_ns - MIN(MAX(away_ns, 0), lap_ns);
}

bool stopwatch_spin(struct stopwatch *watch, _Atomic uint32_t *gate)
{
	int64_t start_ns = clock_ns(CLOCK_MONOTONIC), spun_ns = 0;
	while (!gate_is_open(gate) && spun_ns < SPIN_NS)
		spun_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
	/* Anything beyond the limit was spent off the processor. */
	watch->started_cpu_ns += MIN(spun_ns, SPIN_NS);
	watch->lap_ns += spun_ns;
	return gate_is_open(gate);
}
