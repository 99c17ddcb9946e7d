/* Allocator wrappers: frames that allocate on their caller's behalf, and so are never a site. */
#pragma once

#include <stdbool.h>

bool is_allocator_wrapper(const char *function, const char *file);
