/* Tells when a process's memory has risen so far that its events should be written at once.
 *
 * When a control group runs out of memory, the kernel may kill all of it, the collector too. What caused that is in the
 * last events, so the file must not lag far behind a rise. Only a new height counts, which keeps a heap that swings up
 * and down from being written at every swing. Ready when zeroed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct flush_pace {
	uint64_t height_bytes, height_ms; /* The most that a recent chunk ended with, and when. */
	uint64_t rising_until_ms;
};

bool flush_pace_is_urgent(const struct flush_pace *pace, uint64_t now_ms, uint64_t bytes);

void flush_pace_note_flush(struct flush_pace *pace, uint64_t now_ms, uint64_t bytes);

/* Whether memory rises so fast that it should be looked at more often. */
bool flush_pace_is_rising(const struct flush_pace *pace, uint64_t now_ms);
