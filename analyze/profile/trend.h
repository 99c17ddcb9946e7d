/* What growth is judged from: how live bytes changed, and how busy the program was, at up to TREND_POINT_LIMIT moments.
 * The moments lie closer where the program is busy, so that a short load test still shows in a long recording. They
 * depend on the recording and the window alone, never on the output. Empty when zeroed; not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/memory.h"
#include "common/base/packed_array.h"
#include "common/base/pair_map.h"

enum { TREND_POINT_LIMIT = 192 };

/* The row of a track that counts frees of what is older than the recording. Its changes are in blocks, not bytes. */
enum { ROW_OF_OLDER = (1 << 29) - 1 };

/* One quantity that is followed over time: a row's live blocks or mappings. */
struct track {
	uint32_t row : 29;
	bool mapped : 1;
	/* Where it last was in `recent`, or else in `changes`. It still is there only if that place names it. */
	uint32_t position;
};

struct __attribute__((packed)) trend_change {
	int64_t amount;
	uint32_t track;
};

struct recent_change {
	struct trend_change change;
	uint32_t earlier_position; /* Of the track. */
};

/* The counts are totals so far. A point's changes start where the previous point's end, and name no track twice. */
struct trend_point {
	uint64_t ms, allocations, frees;
	uint64_t changing_calls; /* The allocations and frees between samples that differ in some track. */
	size_t changes_end;
	uint64_t unsized_frees; /* Those of blocks from before the recording whose sizes it does not give. */
};

struct trend {
	ARRAY(struct track) tracks;
	struct packed_array sizes; /* By track: of each block or mapping, or 0 where sizes are not told apart. */
	ARRAY(struct trend_point) points;
	ARRAY(struct trend_change) changes;
	uint64_t allocations, frees, unsized_frees; /* For the owner to add to. */

	/* Positions plus 1. Most tracks are of a row's blocks of all sizes, and an array finds those much faster. */
	ARRAY(uint32_t) track_of_row;
	struct pair_map track_of_far_row, track_ids;
	/* The changes since the last sample. Those between the last point and that sample are open: they follow that
	 * point's in `changes`. */
	ARRAY(struct recent_change) recent;
	struct trend_point sample;
	bool has_open_sample;
	double least_weight; /* Samples are merged until a point weighs this much. */
};

void trend_deinit(struct trend *trend);

/* If not, every track is of all of a row's blocks. */
static inline bool trend_has_sized_tracks(const struct trend *trend)
{
	return trend->track_ids.count != 0;
}

/* For trend_track(). */
uint32_t trend_sized_track(struct trend *trend, uint32_t row, uint64_t size, bool mapped);
uint32_t trend_far_track(struct trend *trend, uint32_t row);

/* The rows are those of all files. A small file that comes after large ones must not pay for an array of them. */
static inline bool trend_row_is_near(const struct trend *trend, uint32_t row)
{
	return row < 64 * (trend->tracks.count + 256);
}

/* Finds or adds the track. */
static inline uint32_t trend_track(struct trend *trend, uint32_t row, uint64_t size, bool mapped)
{
	if (size || mapped || row == ROW_OF_OLDER)
		return trend_sized_track(trend, row, size, mapped);
	if (row < trend->track_of_row.count && trend->track_of_row.items[row])
		return trend->track_of_row.items[row] - 1;
	if (UNLIKELY(trend->track_of_far_row.count || !trend_row_is_near(trend, row)))
		return trend_far_track(trend, row);
	ARRAY_EXTEND(&trend->track_of_row, (size_t)row + 1);
	*ARRAY_APPEND(&trend->tracks) = (struct track){ .row = row };
	return (trend->track_of_row.items[row] = trend->tracks.count) - 1;
}

static inline void trend_change(struct trend *trend, uint32_t index, int64_t amount)
{
	struct track *track = &trend->tracks.items[index];
	if (track->position < trend->recent.count && trend->recent.items[track->position].change.track == index) {
		trend->recent.items[track->position].change.amount += amount;
		return;
	}
	*ARRAY_APPEND(&trend->recent) = (struct recent_change){ { amount, index }, track->position };
	track->position = trend->recent.count - 1;
}

/* Says that the changes so far had happened by this time. */
void trend_sample(struct trend *trend, uint64_t ms);

/* Takes a last sample and makes it a point of its own. More may follow. */
void trend_finish(struct trend *trend, uint64_t ms);

static inline size_t trend_first_change(const struct trend *trend, size_t point)
{
	return point ? trend->points.items[point - 1].changes_end : 0;
}
