/* Calls from Go are not recognised on this processor, so their stacks end where Go has called C. */
#pragma once

#include "common/base/cursor.h"
#include "common/base/macros.h"

static inline bool machine_returns_to_goroutine(UNUSED struct cursor code, UNUSED uint8_t *goroutine_offset,
						UNUSED uint8_t *depth_offset)
{
	return false;
}
