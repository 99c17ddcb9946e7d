/* After an attach, a pointer to an allocator function that the program keeps on its heap still leads past the hooks.
 * Changing a live heap is not safe, so such pointers are only counted, for a warning. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Looks at the start of the main heap, where what is set up at start-up lies. Functions that are 0 are passed over. */
size_t stored_pointers_count(pid_t pid, const uint64_t *functions, size_t function_count);
