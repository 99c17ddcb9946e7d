/* The memory that the collector shares with one process. It has no name, so nobody else can open it. */
#pragma once

#include <linux/futex.h>

#include "common/base/error.h"
#include "common/protocol/lanes.h"

struct shared_file {
	int fd;
	char *bytes;
	uint32_t extent_count;
	struct wire_header *header;
};

static inline struct wire_lane *shared_file_lane(const struct shared_file *file, uint32_t lane)
{
	return (struct wire_lane *)(file->bytes + wire_extent_offset(lane / WIRE_EXTENT_LANES)) +
	       lane % WIRE_EXTENT_LANES;
}

static inline struct wire_buffer_pool *shared_file_buffer_pool(const struct shared_file *file)
{
	return wire_buffer_pool_in(file->bytes + wire_extent_offset(0));
}

static inline bool shared_file_has_buffer(const struct shared_file *file, uint32_t id)
{
	return wire_buffer_exists(id) && wire_buffer_extent(id) < file->extent_count;
}

static inline char *shared_file_buffer(const struct shared_file *file, uint32_t id)
{
	return file->bytes + wire_extent_offset(wire_buffer_extent(id)) + wire_buffer_offset(id);
}

/* False where a limit on the size of files, or a sandbox, rules such a file out. */
bool shared_file_is_possible(void);

/* The same layout in the collector's own memory, for a process that sends through a FIFO. */
bool shared_file_init_unshared(struct shared_file *file, struct error *err);

bool shared_file_init(struct shared_file *file, struct error *err);
void shared_file_deinit(struct shared_file *file);

/* Opens the recording for as long as the calling thread lives. That must be the same thread for all files, must be the
 * one that calls shared_file_deinit(), and must use no robust mutex. */
void shared_file_own(struct shared_file *file);

/* Tells the process that the recording is over. */
void shared_file_close(struct shared_file *file);

/* Afterwards: gives the lanes' memory back, although the process may have it mapped for a long time yet. */
void shared_file_empty(struct shared_file *file);

uint64_t shared_file_resident_bytes(const struct shared_file *file);
