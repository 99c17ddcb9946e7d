/* Follows which buffer each lap of a lane is in, and gives the buffers that have been read to the pool. */
#pragma once

#include "collector/drain/shared_file.h"

/* Our own copy, since the process can change what it has told us. Both tables are by wire_lap_slot(). */
struct lane_buffers {
	const char *bytes[WIRE_LAP_SLOTS];
	uint32_t ids[WIRE_LAP_SLOTS];
	uint64_t known_lap;
};

/* The caller frees it. */
struct lane_buffers *lane_buffers_create(const struct shared_file *file, uint32_t lane);

/* After the head of a lane other than the first has been read, and has been found within reach of the published tail.
 * Fails if the process has named a buffer that does not exist. */
bool lane_buffers_follow(struct lane_buffers *buffers, const struct shared_file *file, uint32_t lane, uint64_t head);

/* Before such a lane's tail moves. */
void lane_buffers_release(const struct lane_buffers *buffers, const struct shared_file *file, uint64_t old_tail,
			  uint64_t new_tail);
