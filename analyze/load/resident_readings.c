#include "analyze/load/resident_readings.h"

#include <string.h>

#include "common/base/macros.h"
#include "common/format/record_reader.h"

const char *resident_readings_take(struct resident_readings *readings, const struct record *record, uint64_t page_bytes)
{
	/* A size with a time after it is the kernel's high-water mark, which was reached after that time. */
	bool is_high_water = record->tag == TAG_RESIDENT && record->count > 1;
	int64_t bytes[RECORD_MAX_NUMBERS] = { 0 };
	for (unsigned i = 0; i < record->count - is_high_water; i++)
		if (__builtin_mul_overflow(record->numbers[i], page_bytes, &bytes[i]) ||
		    bytes[i] > (int64_t)BLOCK_LIMIT_BYTES)
			return RECORD_MALFORMED;
	if (record->tag == TAG_RESIDENT) {
		if (!is_high_water)
			readings->latest.resident = bytes[0];
		if (!is_high_water || readings->from_ms <= readings->offset_ms ||
		    readings->offset_ms + record->numbers[1] > readings->from_ms)
			readings->peak_bytes = MAX(readings->peak_bytes, bytes[0]);
	} else if (record->tag == TAG_RESIDENT_PARTS) {
		readings->latest.resident_files = bytes[0];
		readings->latest.resident_profiler = bytes[1];
		/* This record is the last of a reading. */
		if (readings->has_pending && !readings->pending.parts[RESIDENT_FILES]) {
			readings->pending.parts[RESIDENT_FILES] = bytes[0];
			readings->pending.parts[RESIDENT_PROFILER] = bytes[1];
		}
	} else if (record->tag == TAG_RESIDENT_SPLIT) {
		readings->pending = (struct resident_split){ .resident = readings->latest.resident };
		memcpy(readings->pending.parts, bytes, RESIDENT_FILES * sizeof *bytes);
		readings->has_pending = true;
	} else {
		readings->pending.arenas = bytes[0];
		readings->pending.needed = bytes[1];
		readings->pending.older = bytes[2];
	}
	return NULL;
}

void resident_readings_time(struct resident_readings *readings, uint64_t ms, int64_t live_bytes, int64_t high_bytes)
{
	readings->highest_live = MAX(readings->highest_live, high_bytes);
	if (!readings->has_pending)
		return;
	struct resident_split split = readings->pending;
	split.ms = ms;
	split.live = live_bytes;
	split.highest_live = readings->highest_live;
	int64_t named = 0;
	for (enum resident_part part = 0; part < RESIDENT_OTHER; part++)
		named += split.parts[part];
	split.parts[RESIDENT_OTHER] = MAX(split.resident - named, 0);
	readings->latest.split = split;
	readings->has_pending = false;
	if (split.resident > readings->highest_split.resident)
		readings->highest_split = split;
}

void resident_readings_open_window(struct resident_readings *readings, uint64_t ms)
{
	readings->from_ms = ms;
	readings->peak_bytes = readings->latest.resident;
	readings->highest_split = (struct resident_split){ 0 };
}
