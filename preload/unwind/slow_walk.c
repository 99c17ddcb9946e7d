/* For stacks with a frame that needs more than the stack and frame pointers, as hand-written assembly may. */
#include <dlfcn.h>

#include "preload/unwind/expression.h"
#include "preload/unwind/walk.h"

static bool apply_rule(struct walk *walk, struct cfi_rule rule, uintptr_t cfa, uintptr_t *value)
{
	switch (rule.kind) {
	case CFI_SAME:
		return true;
	case CFI_AT_OFFSET:
		return readable_load(&walk->pages, cfa + rule.offset, value);
	case CFI_IS_OFFSET:
		*value = cfa + rule.offset;
		return true;
	case CFI_IN_REGISTER:
		*value = walk->registers[rule.source_register] + rule.offset;
		return true;
	case CFI_AT_EXPRESSION:
	case CFI_IS_EXPRESSION:
		return expression_evaluate(cfi_expression(&walk->cfi, rule), walk->registers, cfa, &walk->pages,
					   value) &&
		       (rule.kind == CFI_IS_EXPRESSION || readable_load(&walk->pages, *value, value));
	default:
		*value = 0;
		return true;
	}
}

static bool step_by_frame_pointer(struct walk *walk)
{
	uintptr_t *registers = walk->registers, fp = registers[REGISTER_FP];
	if (fp - registers[REGISTER_SP] > STEP_GUESS_REACH_BYTES)
		return false;
	registers[REGISTER_SP] = fp + sizeof(struct call_frame);
	return readable_load(&walk->pages, fp, &registers[REGISTER_FP]) &&
	       readable_load(&walk->pages, fp + sizeof fp, &registers[REGISTER_RETURN]);
}

static bool step(struct walk *walk)
{
	uintptr_t pc = walk->registers[REGISTER_RETURN] - 1, *caller = walk->caller_registers, cfa = 0;
	struct dl_find_object module;
	if (_dl_find_object((void *)pc, &module) != 0 || !cfi_find(module.dlfo_eh_frame, pc, &walk->cfi))
		return step_by_frame_pointer(walk);
	if (!apply_rule(walk, walk->cfi.row.cfa, 0, &cfa))
		return false;
	memcpy(caller, walk->registers, sizeof walk->registers);
	caller[REGISTER_SP] = cfa;
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (!apply_rule(walk, walk->cfi.row.registers[i], cfa, &caller[i]))
			return false;
	caller[REGISTER_RETURN] += walk->cfi.is_signal_frame;
	bool moved = caller[REGISTER_SP] != walk->registers[REGISTER_SP] || caller[REGISTER_RETURN] != pc + 1;
	memcpy(walk->registers, caller, sizeof walk->registers);
	return moved;
}

NOINLINE bool walk_to_caller(struct walk *walk, const struct call_frame *frame, unsigned further_frames)
{
	registers_capture(walk->registers);
	while (walk->registers[REGISTER_SP] <= (uintptr_t)frame || further_frames--)
		if (!step(walk))
			return false;
	return true;
}

NOINLINE void walk_stack_slowly(struct walk *walk, const struct call_frame *frame)
{
	walk->kept_count = walk->fresh_count = walk->depth = 0;
	if (!walk_to_caller(walk, frame, 0))
		return;
	do {
		if (walk->fresh_count == WIRE_MAX_FRAMES - 1) {
			walk_cut(walk);
			return;
		}
		uintptr_t address = walk->registers[REGISTER_RETURN];
		walk->fresh[walk->fresh_count++].address = address;
		/* The collector hears of a module when a step in it is learned. */
		walk_learn_step(walk, address);
	} while (step(walk) && walk->registers[REGISTER_RETURN] >= WIRE_PAGE_BYTES);
}
