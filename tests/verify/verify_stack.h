/* The test build of the library compares every stack with libunwind's, and reports on standard error at exit. */
#pragma once

#include "preload/unwind/walk.h"

void verify_stack(struct walk *walk, const struct call_frame *frame);
