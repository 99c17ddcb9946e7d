/* The stacks that a lane has given numbers, so that later records need not repeat their frames (see wire.h).
 *
 * Without an interpreter, a number stands for a trace. With one it stands for native frames alone, and the trace also
 * depends on the lane's script stack at the time. So both halves get ids, and each pair of ids is spliced only once. */
#pragma once

#include "collector/accounting/script_stacks.h"

struct numbered_stack {
	uint32_t trace;
	uint32_t script_id; /* The script stack with which `trace` holds, or STACK_NUMBER_UNUSED. */
	uint32_t native_id; /* 0 if the lane had no script stack when it gave the number. */
};

#define STACK_NUMBER_UNUSED UINT32_MAX

/* One lane's. It grows to the highest number in use, and is empty when zeroed. */
typedef ARRAY(struct numbered_stack) stack_numbers;

/* `trace` is that of the lane's previous full record, which had `depth` native frames. `script` may be NULL. */
bool stack_numbers_set(stack_numbers *numbers, uint64_t number, uint32_t trace, size_t depth,
		       struct script_stack *script, struct script_frames *frames);

/* Brings the stack's trace up to date with the lane's script stack. Fails for a number that was never given. */
bool numbered_stack_update(struct numbered_stack *stack, const struct script_stack *script,
			   struct script_frames *frames, struct stack_table *table);
