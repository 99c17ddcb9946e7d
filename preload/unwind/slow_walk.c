#include "preload/unwind/slow_walk.h"

#include "preload/platform/patched.h"
#include "preload/unwind/expression.h"
#include "preload/unwind/musl/missing_tables.h"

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

/* The call has overwritten the caller's link register, if the processor has one. */
static void take_return_address(uintptr_t registers[REGISTER_COUNT])
{
	uintptr_t address = machine_unsigned_address(registers[REGISTER_RETURN]);
	registers[REGISTER_RETURN] = 0;
	registers[REGISTER_PC] = address;
}

static bool step_by_frame_pointer(struct walk *walk)
{
	uintptr_t *registers = walk->registers, fp = registers[REGISTER_FP];
	walk->slow_step = STEP_GUESS;
	if (fp - registers[REGISTER_SP] > STEP_GUESS_REACH_BYTES)
		return false;
	registers[REGISTER_SP] = fp + sizeof(struct frame_record);
	walk->has_least_sp = !MACHINE_FRAME_POINTER_GIVES_SP;
	if (!stack_reader_load(&walk->reader, fp, &registers[REGISTER_FP]) ||
	    !stack_reader_load(&walk->reader, fp + sizeof fp, &registers[REGISTER_RETURN]))
		return false;
	take_return_address(registers);
	return true;
}

static bool step_without_table(struct walk *walk, uintptr_t pc)
{
	enum step_type type = walk_learn_step(walk, pc + 1).type;
	if (type != STEP_FROM_SP)
		return type == STEP_GUESS && step_by_frame_pointer(walk);
	/* The frame is known by its code to be just a frame record, so the other registers stay valid. */
	walk->registers[REGISTER_FP] = walk->registers[REGISTER_SP];
	bool has_caller = step_by_frame_pointer(walk);
	walk->slow_step = STEP_COMPLEX;
	return has_caller;
}

static bool step_out_of_signal(struct walk *walk)
{
	uintptr_t sp = walk->registers[REGISTER_SP];
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		if (!stack_reader_load(&walk->reader, sp + SIGNAL_CONTEXT + machine_context_offset(i),
				       &walk->registers[i]))
			return false;
	walk->registers[REGISTER_PC]++;
	walk->has_least_sp = false;
	walk->slow_step = STEP_SIGNAL;
	return true;
}

static bool find_sp_after_guess(struct walk *walk, uintptr_t pc)
{
	uintptr_t *registers = walk->registers;
	union step usual = walk_learn_step(walk, pc + 1);
	union step step = step_after_guess(usual, registers[REGISTER_FP] - registers[REGISTER_SP]);
	if (step.type == STEP_DEAD_END)
		return false;
	if (step.type != usual.type)
		registers[REGISTER_SP] = registers[REGISTER_FP] + step.cfa_offset - usual.cfa_offset;
	walk->has_least_sp = false;
	return true;
}

static bool step(struct walk *walk)
{
	uintptr_t pc = patched_origin(walk->registers[REGISTER_PC] - 1), *caller = walk->caller_registers, cfa = 0;
	struct known_module *module = walk_find_module(walk, pc);
	walk->slow_step = STEP_COMPLEX;
	if (!module)
		return !walk->obstacle && step_by_frame_pointer(walk);
	if (address_range_holds(module->coroutine_start, pc))
		return false;
	if (step_is_signal_return(&module->tables, pc + 1))
		return step_out_of_signal(walk);
	if (walk->has_least_sp && !find_sp_after_guess(walk, pc))
		return false;
	if (!cfi_find(&module->tables, pc, &walk->cfi) &&
	    !(LIBC_IS_MUSL && missing_tables_infer(&module->tables, pc, &walk->cfi)))
		return step_without_table(walk, pc);
	walk_note_signal_mark(walk, module);
	walk->reader.has_failed = false;
	bool applies = apply_rule(walk, walk->cfi.row.cfa, 0, &cfa);
	memcpy(caller, walk->registers, sizeof walk->registers);
	caller[REGISTER_SP] = cfa;
	for (size_t i = 0; applies && i < REGISTER_COUNT; i++)
		applies = apply_rule(walk, walk->cfi.row.registers[i], cfa, &caller[i]);
	/* A table that cannot be understood is as good as none, but one that leads nowhere ends the stack. */
	if (!applies)
		return !walk->reader.has_failed && walk_may_guess(walk, module, pc) && step_by_frame_pointer(walk);
	take_return_address(caller);
	/* A frame with a false mark has been called if it keeps its return address as other functions do. */
	bool was_called = step_has_false_signal_mark(&walk->cfi) &&
			  walk->cfi.row.registers[REGISTER_RETURN].type == CFI_AT_OFFSET;
	if (walk->cfi.has_signal_mark && !was_called) {
		walk->slow_step = STEP_SIGNAL;
		caller[REGISTER_PC]++;
	}
	bool moved = caller[REGISTER_SP] != walk->registers[REGISTER_SP] || caller[REGISTER_PC] != pc + 1;
	memcpy(walk->registers, caller, sizeof walk->registers);
	return moved;
}

NOINLINE bool slow_walk_to_caller(struct walk *walk, const struct call_frame *frame, unsigned further_frames)
{
	registers_capture(walk->registers);
	/* The library's own frames are live, from here up to `frame`. */
	stack_reader_begin(&walk->reader, call_frame_sp(frame) - sizeof(uintptr_t));
	walk->has_least_sp = false;
	walk->reader.window_start = walk->registers[REGISTER_SP];
	while (walk->registers[REGISTER_SP] <= (uintptr_t)frame || further_frames--)
		if (!step(walk))
			return false;
	return true;
}

/* A guess does not say where a frame has saved the other registers. So a caller that needs one ends the stack. */
static bool step_without_doubt(struct walk *walk)
{
	if (!step(walk))
		return false;
	for (size_t i = 0; walk->slow_step == STEP_GUESS && i < REGISTER_COUNT; i++)
		if (i != REGISTER_SP && i != REGISTER_FP && i != REGISTER_PC)
			walk->registers[i] = 0;
	return true;
}

/* Brings the registers to a fresh frame: from the previous one that needed them, or else from the start. */
static bool catch_up(struct walk *walk, const struct call_frame *start, const struct walk_frame *frame)
{
	const struct walk_frame *reached = frame;
	while (reached != walk->fresh && reached[-1].step.type != STEP_COMPLEX)
		reached--;
	if (reached == walk->fresh && !slow_walk_to_caller(walk, start, 0))
		return false;
	for (; reached != frame; reached++)
		if (!step_without_doubt(walk))
			return false;
	return walk->registers[REGISTER_SP] == frame->sp && walk->registers[REGISTER_PC] == frame->address;
}

NOINLINE bool slow_walk_leave_frame(struct walk *walk, const struct call_frame *start, struct walk_frame *frame)
{
	struct stack_reader *reader = &walk->reader;
	uintptr_t window_start = reader->window_start, window_end = reader->window_end;
	bool has_guessed = reader->has_guessed;
	if (!catch_up(walk, start, frame))
		return false;
	if (!step(walk) || walk->slow_step != STEP_COMPLEX || reader->is_blind)
		return false;
	const uintptr_t *registers = walk->registers;
	frame[1] = (struct walk_frame){ registers[REGISTER_SP], registers[REGISTER_PC], .fp = registers[REGISTER_FP] };
	reader->window_start = window_start;
	reader->window_end = window_end;
	reader->has_guessed = has_guessed;
	/* No check could vouch for the other registers. */
	reader->is_repeatable = false;
	stack_reader_leave_frame(reader, frame[1].sp, false);
	return true;
}

NOINLINE bool slow_walk_stack(struct walk *walk, const struct call_frame *frame)
{
	walk->kept_count = walk->fresh_count = walk->known_count = 0;
	for (bool more = slow_walk_to_caller(walk, frame, 0); more && walk_may_be_code(walk->registers[REGISTER_PC]);) {
		if (walk->fresh_count == WIRE_MAX_FRAMES - 1) {
			walk_cut(walk);
			break;
		}
		struct walk_frame *fresh = &walk->fresh[walk->fresh_count++];
		*fresh = (struct walk_frame){ walk->registers[REGISTER_SP], .address = walk->registers[REGISTER_PC] };
		more = step_without_doubt(walk);
		fresh->step.type = walk->slow_step;
	}
	return !walk->obstacle && !walk->reader.is_blind;
}
