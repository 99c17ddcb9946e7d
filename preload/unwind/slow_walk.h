/* A walk that follows all registers, for stacks with a frame that needs more than the stack and frame pointers, as
 * hand-written assembly may. It remembers nothing. Both functions fail at an obstacle, as walk_stack() does. */
#pragma once

#include "preload/unwind/walk_state.h"

bool slow_walk_stack(struct walk *walk, const struct call_frame *frame);

/* Leaves in `registers` those of the caller of the function that owns `frame`, or of one further out. */
bool slow_walk_to_caller(struct walk *walk, const struct call_frame *frame, unsigned further_frames);
