/* Which frame of a stack takes the blame. */
#pragma once

#include "analyze/profile/profile.h"

/* The innermost Ruby or Python line, or else the innermost frame that is not an allocator wrapper: as a node of the
 * stack, which must not be the root. */
uint32_t site_node_of(struct profile *profile, uint32_t stack);

/* The site of such a node under the profile's grouping, added if it is new. */
uint32_t site_of(struct profile *profile, uint32_t node);
