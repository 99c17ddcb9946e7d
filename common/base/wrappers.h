/* Allocator wrappers: frames that allocate on their caller's behalf, and so are never a site. */
#pragma once

#include <stdbool.h>

bool is_allocator_wrapper(const char *function, const char *file);

/* Whether the name ends as a library's own allocator does: x264_malloc, xmlStrdup. That is weaker evidence. */
bool is_named_like_allocator(const char *function);
