/* The blocks that were live at a window's start, followed through the later parts of a recording. Each part numbers its
 * allocation infos afresh, so they are known by row, size and thread. Empty when zeroed. */
#pragma once

#include <stdlib.h>

#include "common/base/memory.h"
#include "common/base/pair_map.h"

struct older_group {
	int64_t blocks;    /* Less those that are known to have been freed. */
	int64_t newcomers; /* The window's own allocations that were not temporary. */
};

struct older_blocks {
	ARRAY(struct older_group) groups;
	struct pair_map ids;
};

static inline void older_blocks_deinit(struct older_blocks *older)
{
	free(older->groups.items);
	pair_map_deinit(&older->ids);
}
