#include "preload/unwind/slow_walk.h"

#include "preload/platform/patched.h"
#include "preload/unwind/expression.h"

static bool apply_rule(struct walk *walk, struct cfi_rule rule, uintptr_t cfa, uintptr_t *value)
{
	switch (rule.type) {
	case CFI_SAME:
		return true;
	case CFI_AT_OFFSET:
		return stack_reader_load(&walk->reader, cfa + rule.offset, value);
	case CFI_IS_OFFSET:
		*value = cfa + rule.offset;
		return true;
	case CFI_IN_REGISTER:
		*value = walk->registers[rule.source_register] + rule.offset;
		return true;
	case CFI_AT_EXPRESSION:
	case CFI_IS_EXPRESSION:
		return expression_evaluate(cfi_expression(&walk->cfi, rule), walk->registers, cfa, &walk->reader,
					   value) &&
		       (rule.type == CFI_IS_EXPRESSION || stack_reader_load(&walk->reader, *value, value));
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
	return stack_reader_load(&walk->reader, fp, &registers[REGISTER_FP]) &&
	       stack_reader_load(&walk->reader, fp + sizeof fp, &registers[REGISTER_RETURN]);
}

static bool step(struct walk *walk)
{
	uintptr_t pc = patched_origin(walk->registers[REGISTER_RETURN] - 1), *caller = walk->caller_registers, cfa = 0;
	const struct known_module *module = walk_find_module(walk, pc);
	if (!module)
		return !walk->obstacle && step_by_frame_pointer(walk);
	if (!cfi_find(&module->tables, pc, &walk->cfi))
		return walk_learn_step(walk, pc + 1).type == STEP_GUESS && step_by_frame_pointer(walk);
	bool applies = apply_rule(walk, walk->cfi.row.cfa, 0, &cfa);
	memcpy(caller, walk->registers, sizeof walk->registers);
	caller[REGISTER_SP] = cfa;
	for (size_t i = 0; applies && i < REGISTER_COUNT; i++)
		applies = apply_rule(walk, walk->cfi.row.registers[i], cfa, &caller[i]);
	if (!applies)
		return walk_may_guess(walk, module, pc) && step_by_frame_pointer(walk);
	caller[REGISTER_RETURN] += walk->cfi.is_signal_frame;
	bool moved = caller[REGISTER_SP] != walk->registers[REGISTER_SP] || caller[REGISTER_RETURN] != pc + 1;
	memcpy(walk->registers, caller, sizeof walk->registers);
	return moved;
}

NOINLINE bool slow_walk_to_caller(struct walk *walk, const struct call_frame *frame, unsigned further_frames)
{
	registers_capture(walk->registers);
	/* The library's own frames are live, from here up to `frame`. */
	stack_reader_begin(&walk->reader, (uintptr_t)&frame->return_address);
	walk->reader.window_start = walk->registers[REGISTER_SP];
	while (walk->registers[REGISTER_SP] <= (uintptr_t)frame || further_frames--)
		if (!step(walk))
			return false;
	return true;
}

NOINLINE bool slow_walk_stack(struct walk *walk, const struct call_frame *frame)
{
	walk->kept_count = walk->fresh_count = walk->known_count = 0;
	for (bool more = slow_walk_to_caller(walk, frame, 0);
	     more && walk->registers[REGISTER_RETURN] >= MACHINE_PAGE_BYTES; more = step(walk)) {
		if (walk->fresh_count == WIRE_MAX_FRAMES - 1) {
			walk_cut(walk);
			break;
		}
		walk->fresh[walk->fresh_count++] = (struct walk_frame){ walk->registers[REGISTER_SP],
									.address = walk->registers[REGISTER_RETURN] };
	}
	return !walk->obstacle && !walk->reader.is_blind;
}
