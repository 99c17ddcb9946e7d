/* Finds room in a stopped thread's memory for the frame that a stub needs before it can map any. */
#pragma once

#include "common/process/remote/target.h"
#include "common/process/remote/tracee.h"

/* Returns an address for so many bytes, with room for a signal's frame below, or 0. */
uint64_t frame_room_find(const struct target *target, const struct tracee *tracee, size_t length);

/* Whether the thread cannot be borrowed for want of that room. Always false where the stub needs no frame. */
bool frame_room_is_missing(const struct target *target, const struct tracee *tracee);
