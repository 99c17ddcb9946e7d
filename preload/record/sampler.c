#include "preload/record/sampler.h"

#include <time.h>

#include "preload/platform/system.h"
#include "preload/transport/connection.h"

enum { FRACTION_BITS = 28 };

#define LN2_IN_32_BITS UINT64_C(0xb17217f8)

void sampler_seed(uint64_t *state, uint64_t thread_id)
{
	struct timespec now = { 0 };
	SYSCALL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	*state ^= thread_id << 40 ^ (uint64_t)now.tv_sec << 30 ^ now.tv_nsec;
}

static uint64_t next_random(uint64_t *state)
{
	*state += 0x9e3779b97f4a7c15;
	unsigned __int128 product = (unsigned __int128)*state * (*state ^ 0xd1342543de82ef95);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* -log2(value / 2^64) in fixed point. Each squaring of the mantissa gives one more bit. */
static uint64_t negative_log2(uint64_t value)
{
	int zeros = __builtin_clzll(value);
	uint64_t mantissa = value << zeros >> 32, fraction = 0;
	for (int bit = 0; bit < FRACTION_BITS; bit++) {
		uint64_t square = mantissa * mantissa, carry = square >> 63;
		fraction = fraction << 1 | carry;
		mantissa = square >> (31 + carry);
	}
	return ((uint64_t)(zeros + 1) << FRACTION_BITS) - fraction;
}

uint64_t sampler_draw(uint64_t *state, uint64_t mean_bytes)
{
	if (!mean_bytes)
		return 0;
	unsigned __int128 natural_log = (unsigned __int128)negative_log2(next_random(state) | 1) * LN2_IN_32_BITS >> 32;
	return natural_log * mean_bytes >> FRACTION_BITS;
}

_Atomic uint64_t sampler_stamp;

void sampler_change_stamp(void)
{
	sampler_stamp += 0x9e3779b97f4a7c15;
}

void sampler_watch_block(uintptr_t block)
{
	sampler_change_stamp();
	connection_filter[wire_filter_slot(block)] = UINT8_MAX;
}
