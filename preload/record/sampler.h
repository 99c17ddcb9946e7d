/* Draws the gaps between samples for --sample, so that every allocated byte has the same chance. It uses integers
 * alone, to leave the program's floating-point flags as they are. */
#pragma once

#include <stdint.h>

void sampler_seed(uint64_t *state, uint64_t thread_id);

/* The bytes until the next sample, exponentially distributed and rounded down. 0 for a mean of 0. */
uint64_t sampler_draw(uint64_t *state, uint64_t mean_bytes);
