#include "collector/accounting/stack_numbers.h"

bool stack_numbers_set(stack_numbers *numbers, uint64_t number, uint32_t trace, size_t depth,
		       struct script_stack *script, struct script_frames *frames)
{
	if (number >= WIRE_STACK_NUMBERS || (script && script->has_changed))
		return false;
	while (numbers->count <= number)
		*ARRAY_APPEND(numbers) = (struct numbered_stack){ .script_id = STACK_NUMBER_UNUSED };
	numbers->items[number] = (struct numbered_stack){ trace, script_stack_id(script),
							  script ? script_stack_native_id(script, frames, depth) : 0 };
	return true;
}

bool numbered_stack_update(struct numbered_stack *stack, const struct script_stack *script,
			   struct script_frames *frames, struct stack_table *table)
{
	if (!stack->native_id)
		return false;
	stack->script_id = script_stack_id(script);
	stack->trace = script_stack_splice_by_id(script, frames, table, stack->native_id);
	return true;
}
