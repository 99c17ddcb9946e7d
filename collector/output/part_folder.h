/* The folder that a rotated run writes its parts to, and keeps within the size and age that --keep gives.
 *
 * Other runs may write there too, and the user may keep other files there. So only closed files that have a part's name
 * and hold zstd data are counted or removed. Any writing thread may call these functions. */
#pragma once

#include <pthread.h>

#include "common/format/part_name.h"
#include "common/protocol/control.h"

struct part_folder {
	const struct control_settings *settings;
	/* Adding to this makes all processes start new parts, as SIGUSR1 and a folder that fills fast do. */
	_Atomic uint64_t extra_rotations;
	_Atomic bool is_too_small; /* The parts that are being written have by themselves exceeded the size. */

	pthread_mutex_t lock; /* Guards the rest. */
	uint64_t total_bytes; /* As of the latest look at the folder, plus what we have written since. */
	uint64_t bytes_since_rotation;
	uint64_t looked_unix_ms, oldest_end_unix_ms;
	size_t awaited_ends; /* A look has found too little to remove, and the next waits for so many parts to end. */
};

void part_folder_init(struct part_folder *folder, const struct control_settings *settings);

/* Returns the descriptor of a new file, or -1 with errno set. */
int part_folder_create(struct part_folder *folder, const struct part_name *name);

/* Call it before each write. It removes the oldest files, as far as the limits call for that. */
void part_folder_make_room(struct part_folder *folder, uint64_t bytes, bool is_carried, uint64_t now_unix_ms);

/* Call it before closing a file. One that has stayed empty is removed. */
void part_folder_finish(struct part_folder *folder, const struct part_name *name, int fd, uint64_t end_unix_ms);
