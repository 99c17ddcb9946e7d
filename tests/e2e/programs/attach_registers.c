// build: -march=native
/* Repeats a sum that lives in vector and x87 registers and in the red zone, under an unusual rounding mode and with
 * errno set. Every round must give the same result. */
#include "attach_common.h"

#include <xmmintrin.h>

enum { VECTORS = 12, STEPS = 2000000, RED_ZONE_WORDS = 8 };

#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2
#endif

typedef double vector __attribute__((vector_size(LANES * sizeof(double))));

KEEP static long double checksum(const volatile int *steps)
{
	volatile long red_zone[RED_ZONE_WORDS];
	vector sums[VECTORS], step;
	long double total = 1;
	for (int i = 0; i < RED_ZONE_WORDS; i++)
		red_zone[i] = i + 1;
	for (int lane = 0; lane < LANES; lane++)
		step[lane] = 0.1 + lane;
#pragma GCC unroll 12
	for (int i = 0; i < VECTORS; i++)
		sums[i] = step * (double)(i + 1);
	for (int left = *steps; left > 0; left--) {
#pragma GCC unroll 12
		for (int i = 0; i < VECTORS; i++)
			sums[i] += step;
		total += 0.37L;
	}
#pragma GCC unroll 12
	for (int i = 1; i < VECTORS; i++)
		sums[0] += sums[i];
	for (int lane = 0; lane < LANES; lane++)
		total += sums[0][lane];
	for (int i = 0; i < RED_ZONE_WORDS; i++)
		total += red_zone[i];
	return total;
}

int main(void)
{
	volatile int steps = STEPS, *error = &errno;
	_MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
	long double expected = checksum(&steps);
	for (say("READY\n"); !told_to_stop();) {
		*error = EDOM;
		REQUIRE(checksum(&steps) == expected);
		REQUIRE(*error == EDOM);
	}
	return at_stop();
}
