/* A first reading of the recording, which checks it and learns what the runs must know beforehand. */
#pragma once

#include "analyze/replay/stream.h"
#include "common/base/progress.h"

struct survey {
	int fd; /* Borrowed. Every run reads this file, and as many chunks, even if it grows or is replaced. */
	struct stream_facts facts;
	uint64_t calls, allocations, category_calls[CATEGORIES];
	uint64_t threads;
	uint32_t lane_count;
	uint64_t peak_live_bytes, final_live_bytes;
	uint64_t calls_to_peak;
	uint64_t touch_bytes, peak_touched_bytes;
};

/* `touch_bytes` is how much of each block the runs will write to. */
bool survey_take(struct survey *survey, int fd, uint64_t touch_bytes, struct progress *progress, struct error *err);

/* The calls once more, from the start. */
struct stream *survey_reopen(const struct survey *survey);
