#include "common/process/remote/unwinder.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include "common/base/macros.h"
#include "common/process/remote/platform/aarch64/frame_rules.h"

struct unwinder {
	const struct target *target;
	uint64_t signature_mask;
};

/* The general registers and the stack pointer, in the order of both DWARF and a signal's frame. */
struct position {
	uint64_t registers[DWARF_REGISTER_COUNT], pc;
};

struct unwinder *unwinder_create(const struct target *target)
{
	struct unwinder *unwinder = must_calloc(1, sizeof *unwinder);
	unwinder->target = target;
	/* Signatures have the same bits in all processes. This is xpaclri, which does nothing without them. */
	const uint64_t highest_address = ~(UINT64_C(1) << 55);
	register uint64_t stripped __asm__("x30") = highest_address;
	__asm__("hint 7" : "+r"(stripped));
	unwinder->signature_mask = highest_address ^ stripped;
	return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	free(unwinder);
}

static bool is_signal_return(const struct target *target, uint64_t pc)
{
	const uint32_t move_to_x8 = 0xd2800008;
	const uint32_t wanted[] = { move_to_x8 | SYS_rt_sigreturn << 5, SYSTEM_CALL_INSTRUCTION };
	uint32_t code[3];
	return target_read(target, pc - INSTRUCTION_BYTES, code, sizeof code) &&
	       (memcmp(code, wanted, sizeof wanted) == 0 || memcmp(code + 1, wanted, sizeof wanted) == 0);
}

static bool step_out_of_signal(const struct target *target, struct position *position)
{
	uint64_t saved = position->registers[DWARF_SP] + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
	return target_read(target, saved, position, sizeof *position);
}

static bool follows_call(const struct target *target, uint64_t address)
{
	uint32_t word;
	return target_read(target, address - sizeof word, &word, sizeof word) &&
	       ((word & 0xfc000000) == 0x94000000 || (word & 0xfffffc1f) == 0xd63f0000);
}

/* Until a function calls another, it may return by the link register even though it has saved that. */
static struct return_place place_of_return(const struct frame_rules *rules, const struct position *inner,
					   const struct position *outer, bool is_innermost)
{
	const struct register_rule *rule = &rules->registers[rules->return_register];
	if (rules->return_register != LINK_REGISTER || rule->kind > RULE_SAVED)
		return (struct return_place){ 0 };
	return (struct return_place){ .slot = rule->kind == RULE_SAVED ? outer->registers[DWARF_SP] + rule->where : 0,
				      .is_in_register = is_innermost && inner->registers[LINK_REGISTER] == outer->pc };
}

static bool step_by_table(const struct unwinder *unwinder, struct position *position, struct remote_frame *frame,
			  bool is_innermost)
{
	const struct target *target = unwinder->target;
	struct frame_rules rules;
	if (!frame->module || !frame_rules_read(target, frame->module, frame->place, &rules))
		return false;
	const struct position inner = *position;
	uint64_t base = inner.registers[rules.base_register] + rules.base_offset;
	for (size_t i = 0; i < DWARF_REGISTER_COUNT; i++) {
		const struct register_rule *rule = &rules.registers[i];
		uint64_t *value = &position->registers[i];
		if (rule->kind == RULE_SAVED && !target_read(target, base + rule->where, value, sizeof *value))
			return false;
		if (rule->kind == RULE_MOVED || rule->kind == RULE_UNKNOWN)
			*value = rule->kind == RULE_MOVED ? inner.registers[(size_t)rule->where % DWARF_REGISTER_COUNT]
							  : 0;
	}
	position->registers[DWARF_SP] = base;
	position->pc = position->registers[rules.return_register] & ~unwinder->signature_mask;
	/* A signed address cannot be swapped, as only the thread could sign ours. */
	if (!(rules.is_signed && unwinder->signature_mask) && follows_call(target, position->pc))
		frame->returns_by = place_of_return(&rules, &inner, position, is_innermost);
	frame->has_no_frame = base == inner.registers[DWARF_SP];
	return position->pc && !(frame->has_no_frame && position->pc == inner.pc);
}

/* Linkers write no table for the stubs in a PLT, which libc uses to call malloc. Each is adrp, ldr, add and br. */
static bool step_out_of_plt(const struct unwinder *unwinder, struct position *position)
{
	const uint32_t branch_to_x17 = 0xd61f0220, page_to_x16 = 0x90000010, page_mask = 0x9f00001f;
	uint32_t code[7];
	if (!target_read(unwinder->target, position->pc - 3 * (uint64_t)INSTRUCTION_BYTES, code, sizeof code))
		return false;
	for (size_t first = 0; first < 4; first++)
		if ((code[first] & page_mask) == page_to_x16 && code[first + 3] == branch_to_x17) {
			position->pc = position->registers[LINK_REGISTER] & ~unwinder->signature_mask;
			return true;
		}
	return false;
}

void unwinder_walk(struct unwinder *unwinder, const struct registers *registers, struct remote_stack *stack)
{
	struct position position;
	memcpy(&position, &registers->values, sizeof position);
	bool interrupted = true;
	for (stack->count = 0; stack->count < MAX_REMOTE_FRAMES;) {
		struct remote_frame *frame = &stack->frames[stack->count++];
		*frame = (struct remote_frame){ .pc = position.pc,
						.sp = position.registers[DWARF_SP],
						.place = interrupted ? position.pc : position.pc - 1,
						.interrupted = interrupted };
		frame->module = modules_at(&unwinder->target->modules, frame->place);
		interrupted = is_signal_return(unwinder->target, position.pc);
		if (interrupted ? !step_out_of_signal(unwinder->target, &position)
				: !step_by_table(unwinder, &position, frame, stack->count == 1) &&
					  !(frame->interrupted && step_out_of_plt(unwinder, &position)))
			break;
	}
}
