/* Pairs the lines of a function in two builds, between which lines may have been moved, added and removed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A line that is in some stack, and what it is recognised by. */
struct code_line {
	uint32_t number;
	uint32_t callee;            /* Stands for a function that it calls, or is 0 if it allocates itself. */
	int64_t allocations, bytes; /* Of all stacks through it. */
};

#define NO_PARTNER SIZE_MAX

/* Both sides are in rising order, which the pairs keep. Sets each old line's partner to a position among the new. */
void lines_pair(const struct code_line *old, size_t old_count, const struct code_line *new, size_t new_count,
		size_t *partners);
