#include "collector/drain/lane_buffers.h"

#include "common/base/memory.h"

struct lane_buffers *lane_buffers_create(const struct shared_file *file, uint32_t lane)
{
	struct lane_buffers *buffers = must_calloc(1, sizeof *buffers);
	for (size_t slot = 0; slot < WIRE_LAP_SLOTS; slot++) {
		buffers->bytes[slot] = shared_file_buffer(file, lane);
		buffers->ids[slot] = lane;
	}
	return buffers;
}

bool lane_buffers_follow(struct lane_buffers *buffers, const struct shared_file *file, uint32_t lane, uint64_t head)
{
	while (buffers->known_lap < head / WIRE_BUFFER_BYTES) {
		uint64_t position = (buffers->known_lap + 1) * WIRE_BUFFER_BYTES;
		uint32_t id = wire_buffer_at(shared_file_lane(file, lane), lane, position);
		if (!shared_file_has_buffer(file, id))
			return false;
		buffers->bytes[wire_lap_slot(position)] = shared_file_buffer(file, id);
		buffers->ids[wire_lap_slot(position)] = id;
		buffers->known_lap++;
	}
	return true;
}

void lane_buffers_release(const struct lane_buffers *buffers, const struct shared_file *file, uint64_t old_tail,
			  uint64_t new_tail)
{
	for (uint64_t lap = old_tail / WIRE_BUFFER_BYTES; lap < new_tail / WIRE_BUFFER_BYTES; lap++) {
		uint32_t id = buffers->ids[lap % WIRE_LAP_SLOTS];
		if (id != buffers->ids[(lap + 1) % WIRE_LAP_SLOTS])
			wire_buffer_give(shared_file_buffer_pool(file), id);
	}
}
