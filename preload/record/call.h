/* How a hook tells the recorder which kind of allocation it has made: a wire_op with some more bits. */
#pragma once

#include <stddef.h>

#include "common/base/macros.h"

/* Added to an operation whose block has no defined contents. */
enum { CALL_UNWRITTEN = 0x80 };

/* An operation, with the alignment that the call asked for. */
ALWAYS_INLINE unsigned recorder_call(unsigned op, size_t alignment)
{
	return op | (alignment > 1 ? 64 - __builtin_clzll(alignment - 1) : 0) % 64 << 8;
}
