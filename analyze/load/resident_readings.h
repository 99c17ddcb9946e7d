/* Follows the records of a recording that tell its resident size. Empty when zeroed. */
#pragma once

#include "analyze/profile/timeline.h"
#include "common/format/record.h"

struct resident_readings {
	struct timeline_point latest;  /* Only its resident figures are set. */
	struct resident_split pending; /* A split is complete at the next time record. */
	bool has_pending;
	int64_t highest_live;
	/* Of the window. The peak may have been between two readings. */
	uint64_t from_ms;
	uint64_t offset_ms; /* The time 0 of the file that is being read. */
	int64_t peak_bytes;
	struct resident_split highest_split;
};

/* Takes a TAG_RESIDENT, TAG_RESIDENT_PARTS, TAG_RESIDENT_SPLIT or TAG_HEAP_USE. Returns NULL, or its fault. */
const char *resident_readings_take(struct resident_readings *readings, const struct record *record,
				   uint64_t page_bytes);

/* A time record, with the heap's total at it and the highest since the previous one. */
void resident_readings_time(struct resident_readings *readings, uint64_t ms, int64_t live_bytes, int64_t high_bytes);

void resident_readings_open_window(struct resident_readings *readings, uint64_t ms);
