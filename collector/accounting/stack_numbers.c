#include "collector/accounting/stack_numbers.h"

/* The library's cache has a word for each frame of its stacks, and starts again from 0 long before it has this many. */
enum { MOST_NODES = 1 << 20 };

bool stack_numbers_set(struct stack_numbers *numbers, uint64_t number, uint32_t trace, size_t depth,
		       struct script_stack *script)
{
	if (number >= WIRE_STACK_NUMBERS || (script && script->has_changed))
		return false;
	if (!number) {
		numbers->count = 0;
		if (script)
			script_stack_forget_natives(script);
	}
	if (script && script->nodes.count > MOST_NODES)
		return false;
	while (numbers->count <= number)
		*ARRAY_APPEND(numbers) = (struct numbered_stack){ 0, STACK_NUMBER_STALE, STACK_NUMBER_NO_NODE };
	numbers->items[number] =
		(struct numbered_stack){ trace, numbers->version,
					 script ? script_stack_store_native(script, depth) : STACK_NUMBER_NO_NODE };
	return true;
}

void stack_numbers_drop_traces(struct stack_numbers *numbers)
{
	numbers->version = 0;
	for (size_t i = 0; i < numbers->count; i++)
		numbers->items[i] = (struct numbered_stack){ 0, STACK_NUMBER_STALE, numbers->items[i].node };
}

bool stack_numbers_update(const struct stack_numbers *numbers, struct numbered_stack *stack,
			  struct script_stack *script, const struct script_frames *frames, struct stack_table *table)
{
	if (stack->node == STACK_NUMBER_NO_NODE)
		return false;
	stack->version = numbers->version;
	stack->trace = script_stack_splice_stored(script, frames, table, stack->node);
	return true;
}
