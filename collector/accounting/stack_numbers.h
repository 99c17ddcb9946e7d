/* The stacks that a lane has given numbers, so that later records need not repeat their frames (see wire.h).
 *
 * Without an interpreter, a number stands for a trace. With one it stands for native frames alone, and its trace holds
 * only until the lane's script stack changes. */
#pragma once

#include "collector/accounting/script_stacks.h"

#define STACK_NUMBER_STALE UINT32_MAX
#define STACK_NUMBER_NO_NODE UINT32_MAX

struct numbered_stack {
	uint32_t trace;
	uint32_t version; /* That with which `trace` holds, or STACK_NUMBER_STALE. */
	uint32_t node;    /* In the lane's script stack, or STACK_NUMBER_NO_NODE. */
};

/* One lane's. It grows to the highest number in use, and is empty when zeroed. */
struct stack_numbers {
	struct numbered_stack *items;
	size_t count, capacity;
	uint32_t version; /* Moves with each change of the script stack. */
};

/* `trace` is that of the lane's previous full record, which had `depth` native frames. `script` may be NULL. */
bool stack_numbers_set(struct stack_numbers *numbers, uint64_t number, uint32_t trace, size_t depth,
		       struct script_stack *script);

/* For a lane with a script stack: each trace will be spliced again when it is next used. */
void stack_numbers_drop_traces(struct stack_numbers *numbers);

static inline void stack_numbers_note_script_change(struct stack_numbers *numbers)
{
	if (UNLIKELY(++numbers->version == STACK_NUMBER_STALE))
		stack_numbers_drop_traces(numbers);
}

/* Brings a stack's trace up to date with the lane's script stack. Fails for a number that was never given. */
bool stack_numbers_update(const struct stack_numbers *numbers, struct numbered_stack *stack,
			  struct script_stack *script, const struct script_frames *frames, struct stack_table *table);
