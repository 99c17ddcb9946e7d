/* Recognises the place where Go's runtime.asmcgocall calls C on another stack. Symbols may have been stripped, so it is
 * known by the instructions that follow the call, which find the way back to the goroutine's stack. */
#pragma once

#include "common/base/cursor.h"
#include "common/base/macros.h"

/* Before 1.21, Go leaves the frame pointers stale when it moves a stack, so the way on is not followed. */
enum { MACHINE_FOLLOWS_GOROUTINES = 0 };

/* `code` starts at a return address. Gives where the stack has the goroutine, and the depth at which it was left. */
static inline bool machine_returns_to_goroutine(struct cursor code, uint8_t *goroutine_offset, uint8_t *depth_offset)
{
	static const uint32_t expected[] = {
		0xaa0003e9, /* mov x9, x0 */
		0xf94003fc, /* ldr x28, [sp]      the goroutine */
		0,          /* bl save_g */
		0xf9400785, /* ldr x5, [x28, 8]   the top of its stack */
		0xf94007e6, /* ldr x6, [sp, 8]    the depth */
	};
	for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
		uint32_t instruction;
		if (!cursor_copy(&code, sizeof instruction, &instruction) ||
		    (expected[i] && instruction != expected[i]))
			return false;
	}
	*goroutine_offset = 0;
	*depth_offset = 8;
	return true;
}
