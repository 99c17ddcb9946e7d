/* Gives the player memory and a way to fail, without calling the allocator under test. */
#pragma once

#include <stddef.h>

#include "analyze/replay/mailbox.h"

/* Maps the mailbox that heaptrack-replay passed; NULL if there is none. */
struct mailbox *system_open_mailbox(void);

/* Zeroed and resident from the start, so that it adds the same to every reading of the resident size. */
void *system_map(size_t bytes) __attribute__((returns_nonnull));

/* Leaves the reason in the mailbox and ends the process, from any thread. */
__attribute__((noreturn, format(printf, 1, 2))) void system_fail(const char *format, ...);
