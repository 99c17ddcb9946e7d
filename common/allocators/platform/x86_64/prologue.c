#include "common/allocators/platform/x86_64/prologue.h"

#include "common/base/macros.h"

enum { RCX = 1, RDX = 2, RBX = 3, RSP = 4, RBP = 5, RSI = 6, RDI = 7, R8 = 8, R9 = 9 };

#define BIT(number) (1u << (number))

enum {
	PRESERVED = BIT(RBX) | BIT(RBP) | 0xf000,
	ARGUMENTS = BIT(RDI) | BIT(RSI) | BIT(RDX) | BIT(RCX) | BIT(R8) | BIT(R9),
	MAX_FRAME_BYTES = 1 << 20,
	RED_ZONE_BYTES = 128,
};

static int whole_register(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64 ? register_number(operand->reg.value)
										   : -1;
}

static uint16_t register_set(ZydisRegister name)
{
	int number = register_number(name);
	return number < 0 ? 0 : BIT(number);
}

/* These have no effect beyond their operands, so running one twice does no harm. */
static bool only_computes(const ZydisDecodedInstruction *details)
{
	static const ZydisMnemonic known[] = {
		ZYDIS_MNEMONIC_MOV, ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX, ZYDIS_MNEMONIC_MOVSXD,
		ZYDIS_MNEMONIC_LEA, ZYDIS_MNEMONIC_XOR,   ZYDIS_MNEMONIC_OR,    ZYDIS_MNEMONIC_AND,
		ZYDIS_MNEMONIC_ADD, ZYDIS_MNEMONIC_SUB,   ZYDIS_MNEMONIC_CMP,   ZYDIS_MNEMONIC_TEST,
		ZYDIS_MNEMONIC_MUL, ZYDIS_MNEMONIC_IMUL,  ZYDIS_MNEMONIC_SHL,   ZYDIS_MNEMONIC_SHR,
		ZYDIS_MNEMONIC_NEG, ZYDIS_MNEMONIC_NOT,   ZYDIS_MNEMONIC_NOP,   ZYDIS_MNEMONIC_ENDBR64,
	};
	for (size_t i = 0; i < ARRAY_LENGTH(known); i++)
		if (details->mnemonic == known[i])
			return true;
	return details->meta.category == ZYDIS_CATEGORY_SETCC || details->meta.category == ZYDIS_CATEGORY_CMOV;
}

/* Returns whether it writes only general registers and the flags. */
static bool find_registers(struct prologue_step *step)
{
	const struct full_instruction *instruction = &step->instruction;
	const ZydisDecodedOperand *operands = instruction->operands;
	bool is_contained = true;
	for (size_t i = 0; i < instruction->details.operand_count; i++) {
		bool writes = operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
		if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY) {
			step->read |= register_set(operands[i].mem.base) | register_set(operands[i].mem.index);
			is_contained &= !writes;
		} else if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER) {
			uint16_t set = register_set(operands[i].reg.value);
			bool replaces = operands[i].actions == ZYDIS_OPERAND_ACTION_WRITE && operands[i].size >= 32;
			step->read |= replaces ? 0 : set;
			step->written |= writes ? set : 0;
			is_contained &= set || !writes || operands[i].reg.value == ZYDIS_REGISTER_RFLAGS;
		}
	}
	if (instruction->details.mnemonic == ZYDIS_MNEMONIC_XOR && operands[0].size >= 32 &&
	    operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    operands[0].reg.value == operands[1].reg.value)
		step->read = 0;
	return is_contained;
}

static bool takes_new_slot(const struct prologue *prologue, struct prologue_step *step, int64_t slot, int32_t bytes)
{
	if (slot < bytes || slot > step->depth + RED_ZONE_BYTES)
		return false;
	step->slot = (int32_t)slot;
	step->slot_bytes = bytes;
	for (const struct prologue_step *other = prologue->steps; other < step; other++)
		if (other->slot_bytes && other->slot > slot - bytes && slot > other->slot - other->slot_bytes)
			return false;
	return true;
}

/* How far the register points below the first stack pointer, or -1 if that is unknown. */
static int32_t depth_of(const struct prologue *prologue, const struct prologue_step *step, ZydisRegister base)
{
	if (base != ZYDIS_REGISTER_RBP)
		return base == ZYDIS_REGISTER_RSP ? step->depth : -1;
	while (step-- > prologue->steps)
		if (step->written & BIT(RBP))
			return step->type == STEP_COPY && step->source == RSP ? step->depth : -1;
	return -1;
}

static bool understand_spill(const struct prologue *prologue, struct prologue_step *step)
{
	const ZydisDecodedOperand *place = &step->instruction.operands[0];
	int32_t depth = depth_of(prologue, step, place->mem.base);
	step->source = whole_register(&step->instruction.operands[1]);
	step->type = step->source < 0 ? STEP_PLAIN : STEP_SPILL;
	return depth >= 0 && place->mem.index == ZYDIS_REGISTER_NONE && place->mem.segment == ZYDIS_REGISTER_SS &&
	       takes_new_slot(prologue, step, depth - place->mem.disp.value, place->size / 8);
}

/* A free that leaves early for a null pointer has nothing to record. */
static bool skips_null(const struct prologue *prologue, const struct prologue_step *step, struct entry_shape shape)
{
	if (step->instruction.details.mnemonic != ZYDIS_MNEMONIC_JZ || shape.action != ENTRY_FREES ||
	    shape.block != 1 || step == prologue->steps)
		return false;
	for (const struct prologue_step *earlier = prologue->steps; earlier < step; earlier++)
		if (earlier->written & BIT(RDI))
			return false;
	const struct full_instruction *test = &step[-1].instruction;
	return test->details.mnemonic == ZYDIS_MNEMONIC_TEST && whole_register(&test->operands[0]) == RDI &&
	       whole_register(&test->operands[1]) == RDI;
}

static bool understand(const struct prologue *prologue, struct prologue_step *step, struct entry_shape shape)
{
	const ZydisDecodedOperand *operands = step->instruction.operands;
	ZydisMnemonic name = step->instruction.details.mnemonic;
	bool is_contained = find_registers(step);
	int first = whole_register(&operands[0]);
	if (name == ZYDIS_MNEMONIC_PUSH && first >= 0 && first != RSP) {
		step->type = STEP_PUSH;
		step->source = first;
		step->depth += sizeof(uint64_t);
		return takes_new_slot(prologue, step, step->depth, sizeof(uint64_t));
	}
	if (name == ZYDIS_MNEMONIC_SUB && first == RSP && operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
	    operands[1].imm.value.u < MAX_FRAME_BYTES) {
		step->type = STEP_RESERVE;
		step->depth += (int32_t)operands[1].imm.value.u;
		return true;
	}
	if (name == ZYDIS_MNEMONIC_MOV && operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
		return understand_spill(prologue, step);
	if (name == ZYDIS_MNEMONIC_MOV && first >= 0 && (step->source = whole_register(&operands[1])) >= 0) {
		step->type = STEP_COPY;
		step->destination = first;
	}
	return skips_null(prologue, step, shape) ||
	       (only_computes(&step->instruction.details) && is_contained && !(step->written & BIT(RSP)));
}

void prologue_read(struct prologue *prologue, const struct elf_file *file, const struct function_body *body,
		   struct entry_shape shape)
{
	static const uint16_t sets[] = { 0, BIT(RDI), BIT(RSI), BIT(RDX), BIT(RCX), BIT(R8), BIT(R9) };
	prologue->arguments = sets[shape.block] | sets[shape.size] | sets[shape.count] | sets[shape.alignment];
	prologue->count = 0;
	int32_t depth = 0;
	for (uint64_t address = body->start; address < body->end && prologue->count < PROLOGUE_MAX_INSTRUCTIONS;) {
		struct prologue_step *step = &prologue->steps[prologue->count];
		*step = (struct prologue_step){ .depth = depth };
		if (!instruction_decode_fully(file, address, &step->instruction))
			return;
		prologue->count++;
		if (!understand(prologue, step, shape))
			return;
		address = step->instruction.basic.end;
		depth = step->depth;
	}
}

/* An instruction with a 64-bit register and an offset from the stack pointer. */
static struct undo with_stack_offset(uint8_t opcode, int number, int32_t offset)
{
	struct undo undo = { { 0x48 | (number >> 3) << 2, opcode, 0x84 | (number & 7) << 3, 0x24 }, 8 };
	memcpy(undo.bytes + 4, &offset, sizeof offset);
	return undo;
}

/* `intact` has the registers that hold what they held just after the step, and then just before it. */
static struct undo undo_step(const struct prologue_step *step, int32_t depth_before, uint16_t *intact)
{
	enum { LEA = 0x8d, LOAD = 0x8b, POP = 0x58 };
	int source = step->source, copy = step->destination;
	struct undo undo = { 0 };
	if (step->type == STEP_PUSH)
		undo = source >= R8 ? (struct undo){ { 0x41, POP + source - R8 }, 2 }
				    : (struct undo){ { POP + source }, 1 };
	else if (step->type == STEP_RESERVE)
		undo = with_stack_offset(LEA, RSP, step->depth - depth_before);
	else if (step->type == STEP_SPILL && !(*intact & BIT(source)))
		undo = with_stack_offset(LOAD, source, step->depth - step->slot);
	else if (step->type == STEP_COPY && !(*intact & BIT(source)) && (*intact & BIT(copy)))
		undo = (struct undo){
			{ 0x48 | (source >> 3) << 2 | copy >> 3, LOAD, 0xc0 | (source & 7) << 3 | (copy & 7) }, 3
		};
	*intact = (*intact & ~step->written) | BIT(RSP);
	if (undo.length && step->type != STEP_RESERVE)
		*intact |= BIT(source);
	return undo;
}

bool prologue_undo(const struct prologue *prologue, size_t count, struct undo *undos)
{
	/* The real function will run these instructions again, so what they only overwrite is no loss. */
	uint16_t needed = PRESERVED | prologue->arguments, written = 0, intact = UINT16_MAX;
	for (size_t i = 0; i < count; i++) {
		needed |= prologue->steps[i].read & ~written & ARGUMENTS;
		written |= prologue->steps[i].written;
	}
	for (size_t i = count; i-- > 0;)
		undos[i] = undo_step(&prologue->steps[i], i ? prologue->steps[i - 1].depth : 0, &intact);
	return !(needed & ~intact);
}
