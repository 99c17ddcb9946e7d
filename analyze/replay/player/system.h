/* The player's own memory and failures. It asks the allocator under test for nothing. */
#pragma once

#include <stddef.h>

#include "analyze/replay/score.h"

/* Maps the score that heaptrack-replay passed; NULL if there is none. */
struct score *system_open_score(void);

/* Zeroed and resident from the start, so that it adds the same to every reading of the resident size. */
void *system_map(size_t bytes) __attribute__((returns_nonnull));

/* Leaves the reason in the score and ends the process, from any thread. */
__attribute__((noreturn, format(printf, 1, 2))) void system_fail(const char *format, ...);
