/* Recognises the place where Go's runtime.asmcgocall calls C on another stack. Symbols may have been stripped, so it is
 * known by the instructions that follow the call, which find the way back to the goroutine's stack:
 *
 *     mov G(%rsp), %rdi        the goroutine
 *     mov 8(%rdi), %rsi        the top of its stack
 *     sub DEPTH(%rsp), %rsi    less the depth at which it was left */
#pragma once

#include "common/base/cursor.h"

enum { MACHINE_FOLLOWS_GOROUTINES = 1 };

/* `code` starts at a return address. Gives the offsets G and DEPTH. */
static inline bool machine_returns_to_goroutine(struct cursor code, uint8_t *goroutine_offset, uint8_t *depth_offset)
{
	/* Position-independent code first loads the offset of a thread-local variable. */
	enum { LONGEST_LEAD_BYTES = 9 };
	for (int lead = 0; !cursor_skip(&code, "\x48\x8b\x7c\x24"); lead++)
		if (lead == LONGEST_LEAD_BYTES || !cursor_copy(&code, 1, goroutine_offset))
			return false;
	*depth_offset = 0;
	return cursor_copy(&code, 1, goroutine_offset) && cursor_skip(&code, "\x48\x8b\x77\x08\x48\x2b") &&
	       (cursor_skip(&code, "\x34\x24") ||
		(cursor_skip(&code, "\x74\x24") && cursor_copy(&code, 1, depth_offset)));
}
