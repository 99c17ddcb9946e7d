/* A thread may run on a stack within its own: an array in one of its frames, which serves a coroutine or a signal
 * handler. The frames that it has left for the moment then lie below its stack pointer, and are not dead. */
#pragma once

#include "common/heap/address_space.h"

/* Whether there is a sign of that. A stale one may mislead, so this may only widen a search. */
bool inner_stack_is_likely(struct address_space *space, struct range stack, uint64_t stack_pointer);
