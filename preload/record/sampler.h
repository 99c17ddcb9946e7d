/* Chooses the calls that --sample records. Every allocated byte has the same chance. It uses integers alone, to leave
 * the program's floating-point flags as they are. */
#pragma once

#include <stdint.h>

void sampler_seed(uint64_t *state, uint64_t thread_id);

/* The bytes until the next sample, exponentially distributed and rounded down. 0 for a mean of 0. */
uint64_t sampler_draw(uint64_t *state, uint64_t mean_bytes);

/* Changes in all of its bits whenever the free of one more block must be sent, as after each sample. */
extern _Atomic uint64_t sampler_stamp __attribute__((visibility("hidden")));

void sampler_change_stamp(void);

/* Has the free of a block sent although it is no sample. */
void sampler_watch_block(uintptr_t block);
