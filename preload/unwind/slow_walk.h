/* A walk that follows all registers, for stacks with a frame that needs more than the stack and frame pointers, as
 * hand-written assembly and an interrupted PLT entry do. It remembers nothing, and takes some forty times as long for
 * each frame. All functions fail at an obstacle, as walk_stack() does. */
#pragma once

#include "preload/unwind/walk_state.h"

/* Puts the caller after a fresh frame that has STEP_COMPLEX, so that the quick walk from `start` can go on. Call it for
 * each such frame in turn. If it fails, only slow_walk_stack() can tell the rest. */
bool slow_walk_leave_frame(struct walk *walk, const struct call_frame *start, struct walk_frame *frame);

bool slow_walk_stack(struct walk *walk, const struct call_frame *frame);

/* Leaves in `registers` those of the caller of the function that owns `frame`, or of one further out. */
bool slow_walk_to_caller(struct walk *walk, const struct call_frame *frame, unsigned further_frames);
