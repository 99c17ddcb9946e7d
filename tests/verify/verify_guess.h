/* Comes before each file of the library. The first try for a stack is inline, so the linker cannot wrap it. */
#pragma once

#include "preload/unwind/stack_cache.h"

/* Gives the stack back, which may be NULL. */
const struct cached_stack *verify_recognised(const struct cached_stack *stack, const struct call_frame *frame);

#define stack_cache_guess(cache, frame, address) verify_recognised(stack_cache_guess(cache, frame, address), frame)
